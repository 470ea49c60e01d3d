"""Finding some moves that make the command work, through as many stacked faults as there are."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from rldoctor.base.system.debug import debug
from rldoctor.model.findings import Remedy
from rldoctor.repair.search.errors import OutOfBoundsError, RefusedError, UnbuildableError
from rldoctor.repair.search.hypotheses import Hypotheses, Hypothesis, is_outside_scratch, remedies_of
from rldoctor.repair.search.progress import Progress, compare, fingerprint
from rldoctor.repair.search.releases import Releases
from rldoctor.repair.search.trials import Trial, TrialRunner

_DEEPEST, _MOST_BUILD_FAILURES, _MOST_SIDE_ROADS = 8, 4, 4


@dataclass(frozen=True)
class Lead:
    """A failed trial, and a remedy for its failure that no scratch environment can try."""

    trial: Trial
    remedy: Remedy


@dataclass
class Explorer:
    runner: TrialRunner
    releases: Releases
    furthest: Trial | None = None  # the failed trial in which the program got furthest
    lead: Lead | None = None
    _followed: set[tuple[str, ...]] = field(default_factory=set)
    _met_a_bound: bool = False
    _side_roads: deque[Trial] = field(default_factory=deque)

    def cures(self, start: Trial) -> Iterator[Trial]:
        """Trials that work. A later failure is followed at once, and any other new one only when ideas run out."""
        assert start.failure
        self._followed.add(fingerprint(start.failure))
        yield from self._explore(start, depth=0)
        for _ in range(_MOST_SIDE_ROADS):
            if self._side_roads:
                yield from self._explore(self._side_roads.popleft(), depth=_DEEPEST // 2)

    def cures_anywhere(self, start: Trial) -> Iterator[Trial]:
        """The project's own limits are crossed only if nothing within them works."""
        yield from self.cures(start)
        if self._met_a_bound:
            self.runner.keeps_to_the_project = False
            self._followed.clear()
            yield from self.cures(start)

    def _explore(self, failed: Trial, depth: int) -> Iterator[Trial]:
        runner = self.runner
        diagnosis = runner.examine(failed) if failed.plan.changes else runner.before
        remedies = (remedy for each in diagnosis.findings if each.stops_command for remedy in remedies_of(each))
        if outside := next(filter(is_outside_scratch, remedies), None):
            if not failed.plan.remedy.variables:  # a variable of ours that leads there is just a wrong turn
                self.lead = self.lead or Lead(failed, outside)
            return
        for hypothesis in Hypotheses(failed, diagnosis, runner.before.snapshot, self.releases):
            trial = self._test(hypothesis)
            if trial is None:
                continue
            if trial.works:
                yield trial
            elif self._is_worth_following(failed, trial, hypothesis) and depth < _DEEPEST:
                yield from self._explore(trial, depth + 1)

    def _is_worth_following(self, failed: Trial, trial: Trial, hypothesis: Hypothesis) -> bool:
        assert failed.failure
        assert trial.failure
        if fingerprint(trial.failure) in self._followed:
            return False
        self._followed.add(fingerprint(trial.failure))
        progress = compare(failed.failure, trial.failure)
        if progress is not Progress.LATER and trial.plan.changes == failed.plan.changes:
            return False  # only a setting differs, so this failure is of the trial's own making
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
                return self.runner.trial(moves) if moves else None
            except OutOfBoundsError:
                self._met_a_bound = True
                break
            except RefusedError as refusal:
                debug(f"refused: {refusal}")
                if (note := f"{hypothesis.idea}: {refusal}") not in self.runner.log.refused:
                    self.runner.log.refused.append(note)
                if not isinstance(refusal, UnbuildableError):
                    break
                self.releases.reject(refusal.name, refusal.version)
        return None
