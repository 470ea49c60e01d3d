"""Finding some moves that make the command work, through as many stacked faults as there are."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rldoctor.base.system.debug import debug
from rldoctor.diagnose.diagnosis import Diagnosis
from rldoctor.model.findings import Remedy, merged
from rldoctor.repair.search.errors import OutOfBoundsError, RefusedError, UnbuildableError
from rldoctor.repair.search.hypotheses import Hypotheses, Hypothesis, remedies_of
from rldoctor.repair.search.moves import combined, from_remedy
from rldoctor.repair.search.native_packages import can_be_tried, is_native
from rldoctor.repair.search.progress import Progress, compare, fingerprint
from rldoctor.repair.search.releases import Releases
from rldoctor.repair.search.trials import Trial, TrialRunner

_DEEPEST = 8
_MOST_BUILD_FAILURES = 4
_MOST_SIDE_ROADS = 4


@dataclass(frozen=True)
class Lead:
    """A failed trial, and a remedy for its failure that could not be tried without installing it."""

    trial: Trial
    remedy: Remedy


@dataclass
class Explorer:
    runner: TrialRunner
    releases: Releases
    may_stop: Callable[[], bool]  # asked before each idea
    furthest: Trial | None = None  # the failed trial in which the program got furthest
    lead: Lead | None = None
    _followed: set[tuple[str, ...]] = field(default_factory=set)
    _met_a_bound: bool = False
    _side_roads: deque[Trial] = field(default_factory=deque)
    _wrong_turns: deque[Trial] = field(default_factory=deque)  # a setting of ours alone changed the failure

    def cures(self, start: Trial) -> Iterator[Trial]:
        """Yield trials that work. A later failure is followed at once, and any other new one when ideas run out."""
        assert start.failure
        self._followed.add(fingerprint(start.failure))
        yield from self._explore(start, depth=0)
        while self._wrong_turns:  # the setting may be right, and need a library that the system lacks
            turn = self._wrong_turns.popleft()
            remedy = _native_remedy(turn, self.runner.examine(turn))
            if remedy:
                yield from self._with_native_packages(turn, remedy, depth=_DEEPEST // 2)
        for _ in range(_MOST_SIDE_ROADS):
            if self._side_roads:
                yield from self._explore(self._side_roads.popleft(), depth=_DEEPEST // 2)

    def cures_anywhere(self, start: Trial) -> Iterator[Trial]:
        """Yield trials that work, crossing the project's own limits only if nothing within them does."""
        yield from self.cures(start)
        if self._met_a_bound:
            self.runner.keeps_to_the_project = False
            self._followed.clear()
            yield from self.cures(start)

    def _explore(self, failed: Trial, depth: int) -> Iterator[Trial]:
        runner = self.runner
        diagnosis = runner.examine(failed) if failed.moves else runner.before
        remedy = _native_remedy(failed, diagnosis)
        if remedy:  # the files show what is missing, so no other idea can bear on it
            yield from self._with_native_packages(failed, remedy, depth)
            return
        for hypothesis in Hypotheses(failed, diagnosis, runner.before.snapshot, self.releases):
            if self.may_stop():
                return
            trial = self._test(hypothesis)
            if trial is None:
                continue
            if trial.works:
                yield trial
            elif self._is_worth_following(failed, trial, hypothesis) and depth < _DEEPEST:
                yield from self._explore(trial, depth + 1)

    def _with_native_packages(self, failed: Trial, remedy: Remedy, depth: int) -> Iterator[Trial]:
        """Try a remedy that takes native packages, and go on from its trial.

        A package that is only unpacked may lack what its scripts set up, so one that changes nothing is a lead.
        """
        assert failed.failure
        trial = None
        if can_be_tried(remedy, self.runner.before.snapshot):
            moves = combined(failed.moves, (from_remedy(remedy),))
            idea = " ".join([*remedy.system, *remedy.conda])
            trial = self._test(Hypothesis(idea, lambda: moves))
        if trial and trial.works:
            yield trial
        elif trial and trial.failure and compare(failed.failure, trial.failure) is not Progress.SAME:
            self.furthest = trial
            if depth < _DEEPEST:
                yield from self._explore(trial, depth + 1)
        elif not failed.plan.remedy.variables:  # what only a variable of ours calls for is not worth installing
            self.lead = self.lead or Lead(failed, remedy)

    def _is_worth_following(self, failed: Trial, trial: Trial, hypothesis: Hypothesis) -> bool:
        assert failed.failure
        assert trial.failure
        if fingerprint(trial.failure) in self._followed:
            return False
        self._followed.add(fingerprint(trial.failure))
        progress = compare(failed.failure, trial.failure)
        if progress is not Progress.LATER and trial.plan.changes == failed.plan.changes:
            self._wrong_turns.append(trial)  # only a setting differs, so this failure is of the trial's own making
            return False
        if progress is Progress.LATER:
            self.furthest = trial
        if progress is Progress.LATER or (progress is Progress.ELSEWHERE and hypothesis.on_evidence):
            return True
        self._side_roads.append(trial)
        return False

    def _test(self, hypothesis: Hypothesis) -> Trial | None:
        debug(f"hypothesis: {hypothesis.idea}")
        for _ in range(_MOST_BUILD_FAILURES):
            try:
                moves = hypothesis.propose()
                if not moves:
                    return None
                return self.runner.trial(moves)
            except OutOfBoundsError:
                self._met_a_bound = True
                break
            except RefusedError as refusal:
                debug(f"refused: {refusal}")
                note = f"{hypothesis.idea}: {refusal}"
                if note not in self.runner.log.refused:
                    self.runner.log.refused.append(note)
                if not isinstance(refusal, UnbuildableError):
                    break
                self.releases.reject(refusal.name, refusal.version)
        return None


def _native_remedy(failed: Trial, diagnosis: Diagnosis) -> Remedy | None:
    """Find a remedy for the failure that takes the system's or conda's packages, and that the trial did not have."""
    for finding in diagnosis.findings:
        if not finding.stops_command:
            continue
        for remedy in remedies_of(finding):
            if is_native(remedy) and merged(failed.plan.remedy, remedy) != failed.plan.remedy:
                return remedy
    return None
