"""What might cure a failure, cheapest first. Nothing here knows any particular package."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import islice

from packaging.version import Version

from rldoctor.diagnose.diagnosis import Diagnosis
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import public
from rldoctor.model.snapshot import Distribution, Snapshot
from rldoctor.readers.failures.blame import assign_blame
from rldoctor.readers.failures.owners import provider_of
from rldoctor.readers.failures.providers import may_provide, optional_providers
from rldoctor.readers.failures.python_version import wanted_python
from rldoctor.readers.failures.recognition import recognise
from rldoctor.repair.search import variables
from rldoctor.repair.search.as_of import PastEnvironment
from rldoctor.repair.search.eras import MOST_ERAS, Calendar, Era
from rldoctor.repair.search.moves import Move, Moves, combined, from_remedy, in_step_with, is_movable, pin
from rldoctor.repair.search.native_packages import is_native
from rldoctor.repair.search.releases import Releases, series
from rldoctor.repair.search.suspects import libraries_in_use, rank_suspects
from rldoctor.repair.search.trials import Trial

_FIRST_SUSPECTS = 3
_MOST_STEPPED = 3
_MOST_OPTIONS = 2
_STEPS_BACK = (1, 2, 4, 8)  # in series of releases


@dataclass(frozen=True)
class Hypothesis:
    idea: str
    propose: Callable[[], Moves]  # all of the moves, or none; it is asked again if a release does not build
    on_evidence: bool = True  # a different failure after it is worth following at once


class Hypotheses:
    """The ideas about one failed trial. `diagnosis` is of that trial's environment, and `original` is the user's."""

    def __init__(self, trial: Trial, diagnosis: Diagnosis, original: Snapshot, releases: Releases) -> None:
        assert trial.failure
        self._trial = trial
        self._findings = diagnosis.findings
        self._original = original
        self._releases = releases
        self._packages = Packages.of(diagnosis.snapshot)
        self._prefix = original.interpreter.prefix
        self._users_packages = Packages.of(original)
        self._blame = assign_blame(trial.failure, diagnosis.snapshot.distributions)
        self._calendar = Calendar(self._blame, trial.imported, self._packages, original, releases)
        ranked = rank_suspects(self._blame, self._packages, trial.imported)
        self._suspects = [name for name in ranked if is_movable(self._packages.by_name[name])]

    def __iter__(self) -> Iterator[Hypothesis]:
        blame = self._blame
        if blame.is_plain_bug or blame.failure.obstacle:
            return
        signatures = [match.signature for match in recognise(blame.failure) if not match.signature.guess]
        in_use = {*self._trial.imported, *blame.failure.distributions}  # the failure may have cut an import short
        prescribed: list[Remedy] = []
        for signature in signatures:
            prescribed += variables.prescribed_by(signature, in_use, self._prefix)
        # A variable can be saved for the user, while a display is theirs to give at every run.
        yield from self._settings(sorted(prescribed, key=lambda remedy: remedy.virtual_display))
        yield from self._settings(variables.named_by_the_error(blame.failure))
        if self._trial.run and self._trial.run.outcome == "stalled":
            yield from self._settings(variables.for_a_stalled_worker(blame.failure))
        if blame.is_circumstance:
            return
        yield from self._remedies(about_it=True)
        if signatures and signatures[0].about_machine and not (blame.absence and blame.callee):
            return
        if wanted_python(blame.failure) and not blame.absent_module:
            # Only a release of the caller that was made for this Python can help.
            yield from self._caller_moved()
            return
        if not blame.absence:
            yield from self._settings(variables.read_on_the_failures_path(blame.failure))
            yield from self._missed_parts()
            yield from self._missed_options()
        if blame.absent_module:
            yield from self._past_dependencies(blame.absent_module)
        else:
            yield from self._to_callers_time()
        yield from self._remedies(about_it=False)
        yield from self._caller_moved()
        written_for_callee = blame.callee and not blame.calling_package and not self._calendar.eras_before(blame.callee)
        if written_for_callee or blame.in_users_code:  # only the user's code could date it, and that has no release
            yield from self._stepping_back()
        yield from self._whole_environment()
        yield from self._stepping_back()

    def _then(self, *moves: Move) -> Moves:
        """Return the failed trial's moves followed by these, or nothing if there are none to add."""
        if not moves:
            return ()
        return combined(self._trial.moves, moves)

    def _settings(self, remedies: Iterable[Remedy]) -> Iterator[Hypothesis]:
        for remedy in remedies:
            idea = " ".join(remedy.variables) or "a virtual display"
            yield Hypothesis(idea, partial(self._then, Move(remedy)), on_evidence=False)

    def _remedies(self, *, about_it: bool) -> Iterator[Hypothesis]:
        """Yield the remedies of the findings about this failure, or else those of the environment's other errors."""
        involved: set[str] = set()
        for finding in self._findings:
            if finding.stops_command:
                involved.update(finding.packages)
        for finding in sorted(self._findings, key=lambda finding: not finding.stops_command):
            related = finding.stops_command or not involved.isdisjoint(finding.packages)
            if finding.severity != "error" or finding.stops_command != about_it or not related:
                continue
            for remedy in remedies_of(finding):
                if self._is_triable(remedy):
                    propose = partial(self._then, from_remedy(remedy))
                    yield Hypothesis(f"the remedy for {finding.id}", propose, on_evidence=about_it)

    def _is_triable(self, remedy: Remedy) -> bool:
        """Return whether to try the remedy now.

        An upgrade of the caller waits for its turn, and what to remove is the user's choice.
        """
        upgrades_caller = any(text.startswith(f"{self._blame.calling_package}>") for text in remedy.require)
        return not (is_native(remedy) or upgrades_caller or (remedy.option and remedy.remove))

    def _missed_parts(self) -> Iterator[Hypothesis]:
        """Yield ideas that bring back a part of a package, which the run looked for and complained about."""
        for module in reversed(self._trial.run.missed_imports if self._trial.run else []):
            holder = provider_of(module, list(self._packages.by_name.values()))
            if "." in module and holder and is_movable(holder) and module in self._blame.failure.output:
                yield Hypothesis(f"a {holder.name} that has {module}", partial(self._major_back, holder, module))

    def _major_back(self, holder: Distribution, module: str) -> Moves:
        major, minor = series(holder.version)[:2]
        older = self._releases.newest(holder.name, f"<{major}" if major else f"<0.{minor}")
        return self._then(pin(holder.name, older.version, (module,))) if older else ()

    def _missed_options(self) -> Iterator[Hypothesis]:
        """Yield ideas that add an optional package which a failing one looked for, and did without."""
        missed = self._trial.run.missed_imports if self._trial.run else []
        providers = optional_providers(reversed(missed), self._blame.failure, self._packages)
        for requirement in providers[:_MOST_OPTIONS]:
            move = from_remedy(Remedy(require=(requirement,)))
            yield Hypothesis(f"the optional {requirement}", partial(self._then, move), on_evidence=False)

    def _past_dependencies(self, module: str) -> Iterator[Hypothesis]:
        """Yield ideas that add a package which used to come with the others, as their metadata of the time shows."""
        for era in self._calendar.anchor_eras():
            yield Hypothesis(f"a provider of {module} from {era}", partial(self._add_providers, module, era))
            yield Hypothesis(f"all that came along in {era}", partial(self._add_all, era), on_evidence=False)

    def _came_along(self, era: Era) -> list[Move]:
        """List the moves of that era whose packages are not installed now."""
        return [move for move in self._as_of(era) if not self._packages.find(move.package or "")]

    def _add_providers(self, module: str, era: Era) -> Moves:
        providers = []
        for move in self._came_along(era):
            if move.package and may_provide(move.package, module):
                providers.append(from_remedy(Remedy(require=(move.package,))))
        return self._then(*providers)

    def _add_all(self, era: Era) -> Moves:
        return self._then(*self._came_along(era))

    def _likeliest_suspects(self, most: int) -> list[str]:
        """List the first few suspects, or only the first where a known callee lacks a name."""
        if self._blame.absence and self._blame.callee:
            return self._suspects[:1]
        return self._suspects[:most]

    def _to_callers_time(self) -> Iterator[Hypothesis]:
        blame = self._blame
        for name in self._likeliest_suspects(_FIRST_SUSPECTS):
            eras = self._calendar.eras_before(name)[:MOST_ERAS]
            if not eras and blame.in_users_code and name == self._suspects[0]:
                yield Hypothesis(f"an older {name}", partial(self._series_back, name, 1), on_evidence=False)
            if name == blame.callee and blame.absence:
                later_era = self._era_of_newer_caller(name)
                if later_era:  # the callee may not have the name yet
                    eras.insert(0, later_era)
            for era in eras:
                yield Hypothesis(f"{name} as in {era}", partial(self._pin_as_of, name, era.day))

    def _era_of_newer_caller(self, callee: str) -> Era | None:
        """Return the time of the calling package, if that was released after the callee."""
        caller = self._blame.calling_package
        caller_day = self._calendar.day_of(caller)
        if not caller_day:
            return None
        callee_day = self._calendar.day_of(callee)
        if callee_day and callee_day < caller_day:
            return Era(caller_day, caller)
        return None

    def _caller_moved(self) -> Iterator[Hypothesis]:
        callee = self._blame.callee
        caller = self._blame.calling_package or callee
        if not caller or caller not in self._suspects:
            return
        yield Hypothesis(f"a newer {caller}", partial(self._newest, caller), on_evidence=False)
        if callee and callee != caller and callee in self._suspects:
            caller_day = self._calendar.day_of(caller)
            callee_day = self._calendar.day_of(callee)
            if caller_day and callee_day and callee_day < caller_day:
                yield Hypothesis(f"{caller} as in {callee}'s time", partial(self._pin_as_of, caller, callee_day))
            if self._blame.absence:
                yield Hypothesis(f"a newer {callee}", partial(self._newest, callee), on_evidence=False)

    def _whole_environment(self) -> Iterator[Hypothesis]:
        eras = self._calendar.anchor_eras()
        for era in eras:
            yield Hypothesis(f"everything as in {era}", partial(self._as_of_keeping_additions, era))
        if not eras or not eras[0].anchor:
            return
        anchor = eras[0].anchor
        installed = self._users_packages.by_name[anchor].version
        successor = self._releases.oldest(anchor, f">{public(installed)}")
        if successor and successor.day:
            propose = partial(self._as_of_keeping_additions, Era(successor.day, anchor))
            yield Hypothesis(f"everything as when {anchor} was superseded", propose)

    def _as_of_keeping_additions(self, era: Era) -> Moves:
        additions = tuple(move for move in self._trial.moves if not self._users_packages.find(move.package or ""))
        return combined(additions, self._as_of(era))

    def _stepping_back(self) -> Iterator[Hypothesis]:
        """With no date to aim at, go back by the order of versions, in growing steps."""
        if self._blame.absent_module:
            return
        names = self._likeliest_suspects(_MOST_STEPPED)
        for steps in _STEPS_BACK:
            for name in names:
                propose = partial(self._series_back, name, steps)
                yield Hypothesis(f"an older {name}", propose, on_evidence=bool(self._blame.callee))

    def _series_back(self, name: str, steps: int) -> Moves:
        """Pin the package that many series back, or that many releases back if it has no earlier series."""
        installed = self._packages.by_name[name].version
        start_of_series = ".".join(map(str, series(installed)))
        earlier_series = self._releases.between(name, "0.dev0", start_of_series, by_series=True)
        older = list(islice(earlier_series, steps))
        if not older:
            same_series = self._releases.between(name, "0.dev0", installed, by_series=False)
            older = list(islice(same_series, steps))
        if not older:
            return ()
        return self._pin(name, older[-1])

    def _newest(self, name: str) -> Moves:
        found = self._releases.newest(name, f">{public(self._packages.by_name[name].version)}")
        return self._pin(name, found.version) if found else ()

    def _pin_as_of(self, name: str, day: date) -> Moves:
        """Pin the package to its newest release of that day.

        Where nothing of that time can be installed with this Python, take the oldest release that can.
        """
        floor = self._floor_set_by_companions(name)
        found = self._releases.newest(name, floor, by=day) or self._releases.oldest(name, floor)
        return self._pin(name, found.version) if found else ()

    def _floor_set_by_companions(self, name: str) -> str:
        """Return a specifier that keeps a package from going back further than the companions it needs can."""
        bounds = []
        for companion in in_step_with(self._packages.by_name[name], self._packages):
            if companion.name not in self._packages.closure(name):
                continue
            first = self._releases.oldest(companion.name)
            if first:
                bounds.append(f">={first.version}")
        return ",".join(bounds)

    def _pin(self, name: str, version: str) -> Moves:
        if Version(version) == Version(public(self._packages.by_name[name].version)):
            return ()
        restores = self._names_to_restore() if name == self._blame.callee else ()
        return self._then(pin(name, version, restores))

    def _names_to_restore(self) -> tuple[str, ...]:
        """Return the dotted name that the callee lacks, if an import can look for it."""
        absence = self._blame.absence
        if absence and absence.importable:
            return (absence.dotted,)
        return ()

    def _as_of(self, era: Era) -> Moves:
        """Return the moves that take what the program uses back to that era."""
        roots = self._roots(era)
        past = PastEnvironment(self._original, self._releases)
        moves = []
        for move in past.moves_to(era.day, roots, era.anchor):
            if move.package == self._blame.callee:
                moves.append(replace(move, restores=self._names_to_restore()))
            else:
                moves.append(move)
        return tuple(moves)

    def _roots(self, era: Era) -> set[str]:
        """Return the user's packages to ask for by name when the environment of that era is resolved."""
        users = self._users_packages
        candidates = set(self._suspects)
        if era.anchor:
            candidates.add(era.anchor)
        if not self._trial.imported:
            for name, distribution in users.by_name.items():
                if users.library(distribution) and not users.dependents(name):
                    candidates.add(name)
        candidates = {name for name in candidates if name in users.by_name}

        # What only another package brought is left to that package, which may not have needed it then.
        direct = libraries_in_use(self._blame, users)
        brought: set[str] = set()
        for name in candidates:
            brought |= users.closure(name) - {name}
        roots = set()
        for name in candidates:
            if name not in brought or name in direct or users.library(users.by_name[name]):
                roots.add(name)
        if era.anchor:
            roots.add(era.anchor)
        return roots


def remedies_of(finding: Finding) -> list[Remedy]:
    """List the remedies of a finding, and then those of its symptoms."""
    remedies: list[Remedy] = []
    for fault in (finding, *finding.symptoms):
        if fault.fix:
            remedies += fault.fix.remedies
    return remedies
