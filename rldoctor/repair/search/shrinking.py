"""From moves that work to the least that do: drop those that are not needed, and bring the rest near."""

from collections.abc import Callable, Sequence

from packaging.version import Version

from rldoctor.model.findings import Remedy
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import public
from rldoctor.readers.failures.blame import assign_blame
from rldoctor.repair.search.errors import RefusedError, UnbuildableError
from rldoctor.repair.search.moves import Move, Moves, from_remedy, is_movable, pin, repinned
from rldoctor.repair.search.releases import Releases, series
from rldoctor.repair.search.suspects import rank_suspects
from rldoctor.repair.search.trials import Trial, TrialRunner

Verdict = bool | None  # None where a release can't be installed, which says nothing about its neighbours


def last_that_holds(versions: Sequence[str], holds: Callable[[str], Verdict]) -> int:
    """Bisect versions that run from good to bad, and return the index of the last good one, or -1."""
    open_question = list(range(len(versions)))
    last = -1
    while open_question:
        middle = len(open_question) // 2
        verdict = holds(versions[open_question[middle]])
        if verdict is None:
            del open_question[middle]
        elif verdict:
            last = open_question[middle]
            open_question = open_question[middle + 1 :]
        else:
            open_question = open_question[:middle]
    return last


class Shrinker:
    """`best` works at every moment, so it can be used even if the budget runs out."""

    def __init__(self, runner: TrialRunner, releases: Releases, working: Trial) -> None:
        self._runner = runner
        self._releases = releases
        self.best = working
        self._packages = Packages.of(runner.before.snapshot)

    def shrink(self) -> None:
        self._drop_needless_moves()
        self._try_additions_alone()
        self._try_followers_alone()
        pinned = [move.package for move in self.best.moves if move.version]
        for package in pinned:
            installed = self._packages.by_name.get(package or "")
            if installed and is_movable(installed) and self._move_of(installed.name):
                self._bring_near(installed.name, public(installed.version))

    def _attempt(self, moves: Moves) -> Trial | None:
        try:
            trial = self._runner.trial(moves)
        except RefusedError:
            return None
        if trial.works:
            self.best = trial
        return trial

    def _drop_needless_moves(self) -> None:
        """Find the shortest run of the likeliest moves that works. Its last move is needed; repeat with the rest."""
        needed: Moves = ()
        doubtful = list(self.best.moves)
        while doubtful:
            without = self._attempt(needed)
            if without and without.works:
                return
            doubtful = self._likeliest_first(doubtful, without or self.best)
            count = self._shortest_working_run(needed, doubtful)
            needed = (*needed, doubtful[count - 1])
            doubtful = doubtful[: count - 1]

    def _try_additions_alone(self) -> None:
        """Try the packages that the cure adds, without the moves that ask for extras.

        A move such as `gym[box2d]==0.11` both adds and replaces, so no dropping of moves can part the two.
        """
        changes = self.best.plan.changes
        added = [change.name for change in changes if not change.before]
        if not added or not any(_has_extras(move) for move in self.best.moves):
            return
        moved_on_purpose = {move.package for move in self.best.moves}
        if any(change.before and change.name not in moved_on_purpose for change in changes):
            others = [move for move in self.best.moves if not _has_extras(move)]
            self._attempt((*others, from_remedy(Remedy(require=tuple(added)))))

    def _try_followers_alone(self) -> None:
        """A pin can force a package that requires it to move too, and that move may be the real cure."""
        pinned = {move.package for move in self.best.moves if move.package and move.version}
        below: set[str] = set()
        for name in pinned:
            below |= self._packages.closure(name)
        followers = []
        for change in self.best.plan.changes:
            requires_a_pin = change.name not in below and self._packages.closure(change.name) & pinned
            if change.before and change.after and requires_a_pin:
                followers.append(pin(change.name, public(change.after)))
        if followers:
            self._attempt((*(move for move in self.best.moves if not move.version), *followers))

    def _shortest_working_run(self, needed: Moves, doubtful: list[Move]) -> int:
        """Return how many of the doubtful moves it takes, from the first on.

        The cure is usually among the first few, so the count doubles from one before it is bisected.
        """
        longest_failing = 0
        shortest_working = len(doubtful)
        while shortest_working - longest_failing > 1:
            doubled = max(2 * longest_failing, 1)
            halfway = (longest_failing + shortest_working) // 2
            count = min(doubled, halfway)
            trial = self._attempt((*needed, *doubtful[:count]))
            if trial and trial.works:
                shortest_working = count
            else:
                longest_failing = count
        return shortest_working

    def _likeliest_first(self, moves: list[Move], trial: Trial) -> list[Move]:
        ranked = sorted(trial.imported)
        wants_module = False
        if trial.failure:
            blame = assign_blame(trial.failure, self._runner.before.snapshot.distributions)
            ranked = rank_suspects(blame, self._packages, trial.imported | self.best.imported)
            wants_module = bool(blame.absent_module)

        def rank(move: Move) -> int:
            if move.package not in self._packages.by_name:  # it adds something
                if wants_module or not move.version:
                    return -1
                return len(ranked) + 1
            if move.package in ranked:
                return ranked.index(move.package)
            return len(ranked)

        return sorted(moves, key=rank)

    def _move_of(self, package: str) -> Move | None:
        for move in self.best.moves:
            if move.package == package and move.version:
                return move
        return None

    def _with(self, package: str, version: str) -> Moves:
        return tuple(repinned(move, version) if move.package == package else move for move in self.best.moves)

    def _bring_near(self, package: str, installed: str) -> None:
        """Move a pinned package as near to its installed release as still works.

        Where the fault is a missing name, imports find the boundary, and one run of the command confirms it.
        """
        move = self._move_of(package)
        assert move
        assert move.version

        def has_names(version: str) -> Verdict:
            return _verdict(lambda: self._runner.has_names(self._with(package, version), move.restores))

        def attempt(version: str) -> bool:
            trial = self._runner.trial(self._with(package, version))
            if trial.works:
                self.best = trial
            return trial.works

        def works(version: str) -> Verdict:
            if not self._move_of(package):
                return False
            return _verdict(lambda: attempt(version))

        failing = installed
        if move.restores and has_names(move.version):
            failing = self._boundary(package, move.version, installed, has_names)
            if works(failing):
                return
        self._boundary(package, move.version, failing, works)

    def _boundary(self, package: str, good: str, bad: str, holds: Callable[[str], Verdict]) -> str:
        """Return the last good release on the way to a bad one.

        Series are bisected first, and then the releases of one.
        """
        going_back = Version(good) < Version(bad)

        def releases_between(start: str, end: str, *, by_series: bool) -> list[str]:
            low, high = sorted([start, end], key=Version)
            found = self._releases.between(package, low, high, by_series=by_series)
            return sorted(found, key=Version, reverse=not going_back)

        newer_end = series(bad if going_back else good)
        last_of_each_series = releases_between(good, bad, by_series=True)
        versions = [version for version in last_of_each_series if series(version) != newer_end]
        good, bad = _narrowed(good, versions, bad, holds)

        versions = releases_between(good, bad, by_series=False)
        # A series most often parts from the one before with its first release, so one look at that may settle it.
        if versions and series(good) != series(bad):
            first = min(versions, key=Version)
            verdict = holds(first)
            if going_back and verdict is False:
                return good
            if not going_back and verdict is True:
                return first
        good, _ = _narrowed(good, versions, bad, holds)
        return good


def _narrowed(good: str, between: list[str], bad: str, holds: Callable[[str], Verdict]) -> tuple[str, str]:
    """Bisect the versions between a good and a bad one, and return the last good one and the one after it."""
    versions = [good, *between, bad]
    last_good = last_that_holds(between, holds) + 1
    return versions[last_good], versions[last_good + 1]


def _has_extras(move: Move) -> bool:
    return any("[" in text for text in move.remedy.require)


def _verdict(question: Callable[[], bool]) -> Verdict:
    try:
        return question()
    except UnbuildableError:
        return None
    except RefusedError:
        return False
