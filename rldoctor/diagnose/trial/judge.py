"""Judging a run that is still alive. It is shown a moment four times a second, until it can tell."""

from collections import deque
from dataclasses import dataclass

from rldoctor.diagnose.trial.records import Counts
from rldoctor.model.failure import Command, Obstacle, Outcome

_LEAST_SECONDS_FOR_A_STALL, _LEAST_SECONDS_FOR_A_STALLED_IMPORT = 3.0, 45.0
_RECENT_MOMENTS, _BUSY_MOMENTS_NEEDED = 8, 3  # a program that only polls is caught at work now and then
_TIME_MARGIN, _COUNT_MARGIN = 1.5, 1.25  # by which a cure must outlast the failure, as neither is the same twice
_MOST_TIMES_SLOWER = 6  # a candidate that has not reached the failure's place by then is given up


@dataclass(frozen=True)
class Moment:
    seconds: float  # since the start
    counts: Counts = Counts()  # noqa: RUF009 (it is a tuple)
    is_busy: bool = False
    has_new_output: bool = False
    preparation: str | None = None  # importing, downloading or compiling
    is_before_the_failure: bool = False  # its stack shows that it has yet to reach the line that failed earlier


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    obstacle: Obstacle | None = None
    reason: str = ""


class Judge:
    def __init__(self, command: Command, time_limit: float) -> None:
        self._command, self._time_limit = command, time_limit
        self._latest = Moment(0.0)
        self._recently_busy: deque[bool] = deque(maxlen=_RECENT_MOMENTS)
        self._observed = 0.0  # the seconds in which it was not getting ready
        self.working_seconds = 0.0  # those of them up to its last sign of life
        self._moved_at, self._longest_rest = 0.0, 0.0
        self._rose_at: float | None = None

    @property
    def still_seconds(self) -> float:
        return self._latest.seconds - self._moved_at

    def note_sign_of_life(self) -> None:
        """For one that the moments don't show, such as load on the GPU."""
        self._recently_busy.extend([True] * _RECENT_MOMENTS)
        self._moved_at = self._latest.seconds

    def look(self, moment: Moment) -> Verdict | None:
        previous, self._latest = self._latest, moment
        rose = moment.counts[:2] != previous.counts[:2]
        is_preparing = bool(moment.preparation) and not rose
        self._recently_busy.append(moment.is_busy)
        is_at_work = moment.is_busy and sum(self._recently_busy) >= _BUSY_MOMENTS_NEEDED
        moved = moment.counts != previous.counts or moment.has_new_output or is_at_work
        if not is_preparing:
            self._observed += moment.seconds - previous.seconds
        if moved:
            self._longest_rest = max(self._longest_rest, self.still_seconds)
            self._moved_at, self.working_seconds = moment.seconds, self._observed
        if rose:
            self._rose_at = moment.seconds

        if self._has_stalled(is_preparing):
            return Verdict("stalled")
        if moved and not is_preparing and self._observed >= self._command.seconds:
            verdict = self._at_work(rose)
            if verdict:
                return verdict
        if moment.seconds < self._time_limit:
            return None
        doing = f"it was still {moment.preparation}" if moment.preparation else "it had not shown whether it works"
        return Verdict("unproven", "time", f"{doing} after {moment.seconds:.0f} s")

    def _has_stalled(self, is_preparing: bool) -> bool:
        """A rest counts as a stall only if it is far longer than those that the program has come out of."""
        enough = max(self._command.seconds / 2, _LEAST_SECONDS_FOR_A_STALL, 3 * self._longest_rest)
        if is_preparing:  # a slow disk or network looks the same for a while
            return self.still_seconds >= max(enough, self._command.seconds, _LEAST_SECONDS_FOR_A_STALLED_IMPORT)
        return self._observed >= self._command.seconds and self.still_seconds >= enough

    def _at_work(self, rose: bool) -> Verdict | None:
        """Its time is up, and it has just shown a sign of life."""
        # It may be between two rounds of training, so its counts get a while to rise again.
        a_while = max(self._command.seconds / 2, _LEAST_SECONDS_FOR_A_STALL)
        if not rose and self._rose_at is not None and self._latest.seconds - self._rose_at < a_while:
            return None
        if self._is_past_the_failure():
            return Verdict("training" if rose else "running")
        earlier = self._command.earlier_failure
        assert earlier
        if self._observed < self._command.seconds + _MOST_TIMES_SLOWER * earlier.seconds:
            return None
        return Verdict("unproven", "short-of-failure", "it never reached the place where the command had failed")

    def _is_past_the_failure(self) -> bool:
        earlier, counts = self._command.earlier_failure, self._latest.counts
        if earlier is None:
            return True
        if earlier.steps or earlier.updates:
            has_the_steps = not earlier.steps or counts.steps > _COUNT_MARGIN * earlier.steps
            has_the_updates = not earlier.updates or counts.updates > _COUNT_MARGIN * earlier.updates
            return has_the_steps and has_the_updates
        if counts.steps or counts.updates:
            return True
        return self._observed >= _TIME_MARGIN * earlier.working_seconds and not self._latest.is_before_the_failure
