"""Finding some moves that make the command work, through as many stacked faults as there are."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rldoctor.base.system.debug import debug
from rldoctor.model.findings import Remedy
from rldoctor.repair.search.errors import RefusedError, UnbuildableError
from rldoctor.repair.search.hypotheses import Hypotheses, Hypothesis, is_outside_scratch, remedies_of
from rldoctor.repair.search.progress import Progress, compare, fingerprint
from rldoctor.repair.search.releases import Releases
from rldoctor.repair.search.trials import Laboratory, Trial

_DEEPEST, _MOST_BUILD_FAILURES, _MOST_SIDE_ROADS = 8, 4, 4


@dataclass(frozen=True)
class Lead:
    """A failed trial, and a remedy for its failure that no scratch environment can try."""

    trial: Trial
    remedy: Remedy


def _credited(failed: Trial, trial: Trial) -> Trial:
    """Where one new move ended a failure, note that on the move. Shrinking then need not try to do without it."""
    assert failed.failure
    new = [move for move in trial.moves if move not in failed.moves]
    if len(new) != 1 or (trial.failure and compare(failed.failure, trial.failure) is not Progress.LATER):
        return trial
    credited = replace(new[0], cured=frozenset(failed.failure.distributions))
    return replace(trial, moves=tuple(credited if move == new[0] else move for move in trial.moves))


@dataclass
class Explorer:
    laboratory: Laboratory
    releases: Releases
    furthest: Trial | None = None  # the failed trial in which the program got furthest
    lead: Lead | None = None
    _followed: set[tuple[str, ...]] = field(default_factory=set)
    _side_roads: deque[Trial] = field(default_factory=deque)

    def cures(self, start: Trial) -> Iterator[Trial]:
        """Trials that work. A later failure is followed at once, and any other new one only when ideas run out."""
        assert start.failure
        self._followed.add(fingerprint(start.failure))
        yield from self._explore(start, depth=0)
        for _ in range(_MOST_SIDE_ROADS):
            if self._side_roads:
                yield from self._explore(self._side_roads.popleft(), depth=_DEEPEST // 2)

    def _explore(self, failed: Trial, depth: int) -> Iterator[Trial]:
        laboratory = self.laboratory
        diagnosis = laboratory.examine(failed) if failed.plan.changes else laboratory.before
        remedies = (remedy for each in diagnosis.findings if each.stops_command for remedy in remedies_of(each))
        if outside := next(filter(is_outside_scratch, remedies), None):
            self.lead = self.lead or Lead(failed, outside)
            return
        for hypothesis in Hypotheses(failed, diagnosis, laboratory.before.snapshot, self.releases):
            trial = self._test(hypothesis)
            if trial is None:
                continue
            if trial.works:
                yield _credited(failed, trial)
            elif self._is_worth_following(failed, trial, hypothesis) and depth < _DEEPEST:
                yield from self._explore(_credited(failed, trial), depth + 1)

    def _is_worth_following(self, failed: Trial, trial: Trial, hypothesis: Hypothesis) -> bool:
        assert failed.failure
        assert trial.failure
        if fingerprint(trial.failure) in self._followed:
            return False
        self._followed.add(fingerprint(trial.failure))
        progress = compare(failed.failure, trial.failure)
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
                return self.laboratory.trial(moves) if moves else None
            except RefusedError as refusal:
                debug(f"refused: {refusal}")
                if (note := f"{hypothesis.idea}: {refusal}") not in self.laboratory.notebook.refused:
                    self.laboratory.notebook.refused.append(note)
                if not isinstance(refusal, UnbuildableError):
                    break
                self.releases.reject(refusal.name, refusal.version)
        return None
