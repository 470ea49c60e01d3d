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
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.failures.blame import assign_blame
from rldoctor.readers.failures.providers import may_provide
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

_FIRST_SUSPECTS, _MOST_STEPPED = 3, 3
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
        self._trial, self._findings, self._original, self._releases = trial, diagnosis.findings, original, releases
        self._packages, self._prefix = Packages.of(diagnosis.snapshot), original.interpreter.prefix
        self._users_packages = Packages.of(original)
        self._blame = blame = assign_blame(trial.failure, diagnosis.snapshot.distributions)
        self._calendar = Calendar(blame, trial.imported, self._packages, original, releases)
        ranked = rank_suspects(blame, self._packages, trial.imported)
        self._suspects = [name for name in ranked if is_movable(self._packages.by_name[name])]

    def __iter__(self) -> Iterator[Hypothesis]:
        blame = self._blame
        if blame.is_plain_bug or blame.failure.obstacle:
            return
        signatures = [match.signature for match in recognise(blame.failure) if not match.signature.guess]
        in_use = {*self._trial.imported, *blame.failure.distributions}  # the failure may have cut an import short
        for signature in signatures:
            yield from self._settings(variables.prescribed_by(signature, in_use, self._prefix))
        yield from self._settings(variables.named_by_the_error(blame.failure))
        if blame.is_circumstance:
            return
        yield from self._remedies(about_it=True)
        if signatures and signatures[0].about_machine and not (blame.absence and blame.callee):
            return
        if (
            wanted_python(blame.failure) and not blame.absent_module
        ):  # only a release of the caller that was made for this Python can help
            yield from self._caller_moved()
            return
        if not blame.absence:
            yield from self._settings(variables.read_on_the_failures_path(blame.failure))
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
        return combined(self._trial.moves, moves) if moves else ()

    def _settings(self, remedies: Iterable[Remedy]) -> Iterator[Hypothesis]:
        for remedy in remedies:
            idea = " ".join(remedy.variables) or "a virtual display"
            yield Hypothesis(idea, partial(self._then, Move(remedy)), on_evidence=False)

    def _remedies(self, *, about_it: bool) -> Iterator[Hypothesis]:
        """The remedies of the findings about this failure, or else those of the environment's other errors."""
        involved = {name for each in self._findings if each.stops_command for name in each.packages}
        for finding in sorted(self._findings, key=lambda each: not each.stops_command):
            related = finding.stops_command or not involved.isdisjoint(finding.packages)
            if finding.severity != "error" or finding.stops_command != about_it or not related:
                continue
            for remedy in filter(self._is_triable, remedies_of(finding)):
                yield Hypothesis(f"the remedy for {finding.id}", partial(self._then, from_remedy(remedy)), about_it)

    def _is_triable(self, remedy: Remedy) -> bool:
        """An upgrade of the caller waits for its turn, and what to remove is the user's choice."""
        upgrades_caller = any(text.startswith(f"{self._blame.calling_package}>") for text in remedy.require)
        return not (is_native(remedy) or upgrades_caller or (remedy.option and remedy.remove))

    def _past_dependencies(self, module: str) -> Iterator[Hypothesis]:
        """A package that used to come along with the others, as their metadata of the time shows."""

        def came_along(era: Era, *, by_name: bool) -> Moves:
            added = [move for move in self._as_of(era) if not self._packages.find(move.package or "")]
            if by_name:
                return self._then(
                    *(
                        from_remedy(Remedy(require=(m.package,)))
                        for m in added
                        if m.package and may_provide(m.package, module)
                    )
                )
            return self._then(*added)

        for era in self._calendar.anchor_eras():
            yield Hypothesis(f"a provider of {module} from {era}", partial(came_along, era, by_name=True))
            yield Hypothesis(f"all that came along in {era}", partial(came_along, era, by_name=False), False)

    def _to_callers_time(self) -> Iterator[Hypothesis]:
        blame = self._blame
        for name in self._suspects[: 1 if blame.absence and blame.callee else _FIRST_SUSPECTS]:
            eras = self._calendar.eras_before(name)[:MOST_ERAS]
            if not eras and blame.in_users_code and name == self._suspects[0]:
                yield Hypothesis(f"an older {name}", partial(self._series_back, name, 1), on_evidence=False)
            caller_day = (
                self._calendar.day_of(blame.calling_package) if name == blame.callee and blame.absence else None
            )
            if (
                caller_day and (own_day := self._calendar.day_of(name)) and own_day < caller_day
            ):  # it may not have the name yet
                eras.insert(0, Era(caller_day, blame.calling_package))
            for era in eras:
                yield Hypothesis(f"{name} as in {era}", partial(self._pin_as_of, name, era.day))

    def _caller_moved(self) -> Iterator[Hypothesis]:
        caller, callee = self._blame.calling_package or self._blame.callee, self._blame.callee
        if not caller or caller not in self._suspects:
            return
        yield Hypothesis(f"a newer {caller}", partial(self._newest, caller), False)
        if callee and callee != caller and callee in self._suspects:
            caller_day, callee_day = self._calendar.day_of(caller), self._calendar.day_of(callee)
            if caller_day and callee_day and callee_day < caller_day:
                yield Hypothesis(f"{caller} as in {callee}'s time", partial(self._pin_as_of, caller, callee_day))
            if self._blame.absence:
                yield Hypothesis(f"a newer {callee}", partial(self._newest, callee), False)

    def _whole_environment(self) -> Iterator[Hypothesis]:
        def keeping_additions(era: Era) -> Moves:
            additions = tuple(move for move in self._trial.moves if not self._users_packages.find(move.package or ""))
            return combined(additions, self._as_of(era))

        eras = self._calendar.anchor_eras()
        for era in eras:
            yield Hypothesis(f"everything as in {era}", partial(keeping_additions, era))
        for anchor in (era.anchor for era in eras[:1] if era.anchor):
            successor = self._releases.oldest(anchor, f">{public(self._users_packages.by_name[anchor].version)}")
            if successor and successor.day:
                last_day = Era(successor.day, anchor)
                yield Hypothesis(f"everything as when {anchor} was superseded", partial(keeping_additions, last_day))

    def _stepping_back(self) -> Iterator[Hypothesis]:
        """With no date to aim at, go back by the order of versions, in growing steps."""
        blame = self._blame
        names = [] if blame.absent_module else self._suspects[: 1 if blame.absence and blame.callee else _MOST_STEPPED]
        for steps in _STEPS_BACK:
            for name in names:
                yield Hypothesis(f"an older {name}", partial(self._series_back, name, steps), bool(blame.callee))

    def _series_back(self, name: str, steps: int) -> Moves:
        installed = self._packages.by_name[name].version
        earlier_series = self._releases.between(name, "0.dev0", ".".join(map(str, series(installed))), by_series=True)
        same_series = self._releases.between(name, "0.dev0", installed, by_series=False)
        older = list(islice(earlier_series, steps)) or list(islice(same_series, steps))
        return self._pin(name, older[-1]) if older else ()

    def _newest(self, name: str) -> Moves:
        found = self._releases.newest(name, f">{public(self._packages.by_name[name].version)}")
        return self._pin(name, found.version) if found else ()

    def _pin_as_of(self, name: str, day: date) -> Moves:
        """Where nothing of that time can be installed with this Python, the oldest release that can."""
        companions = in_step_with(self._packages.by_name[name], self._packages)
        firsts = filter(None, (self._releases.oldest(each.name) for each in companions if self._needs(name, each.name)))
        floor = ",".join(f">={release.version}" for release in firsts)
        found = self._releases.newest(name, floor, by=day) or self._releases.oldest(name, floor)
        return self._pin(name, found.version) if found else ()

    def _needs(self, name: str, other: str) -> bool:
        return other in self._packages.closure(name)

    def _pin(self, name: str, version: str) -> Moves:
        if Version(version) == Version(public(self._packages.by_name[name].version)):
            return ()
        absence = self._blame.absence
        restores = (absence.dotted,) if absence and absence.importable and name == self._blame.callee else ()
        return self._then(pin(name, version, restores))

    def _as_of(self, era: Era) -> Moves:
        users = self._users_packages
        familiar = [name for name, each in users.by_name.items() if users.library(each) and not users.dependents(name)]
        roots = {*self._suspects, *filter(None, [era.anchor])} | ({*familiar} if not self._trial.imported else set())
        roots = {name for name in roots if name in users.by_name}
        # What only another package brought is left to that package, which may not have needed it then.
        direct = libraries_in_use(self._blame, users)
        brought = {name for root in roots for name in users.closure(root) - {root}}
        roots = {name for name in roots if name not in brought or name in direct or users.library(users.by_name[name])}
        moves = PastEnvironment(self._original, self._releases).moves_to(
            era.day, roots | {*filter(None, [era.anchor])}, era.anchor
        )
        callee, absence = self._blame.callee, self._blame.absence
        restores = (absence.dotted,) if absence and absence.importable else ()
        return tuple(replace(move, restores=restores) if move.package == callee else move for move in moves)


def remedies_of(finding: Finding) -> list[Remedy]:
    return [remedy for each in (finding, *finding.symptoms) if each.fix for remedy in each.fix.remedies]
