"""A captured or compiled step is trusted only after it has matched the plain one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arrays import Array, Arrays, Batch, Situation
from ..backends.base import Learner, Pending
from ..errors import described

# A compiler may round in other places. A step that was captured wrongly is off by about 1.
TOLERANCES = {"fp32": 0.02, "tf32": 0.1, "bf16": 0.3}


def relative_error(found: Array, expected: Array) -> float:
    error = float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) + 1e-12))
    return error if np.isfinite(error) else np.inf


class GuardedLearner(Learner):
    """Checks each step the first time that it runs with inputs of a shape, since each shape is captured anew.

    Acting and updating are judged apart: if one fails, the other keeps its speed.
    """

    def __init__(self, inner: Learner, notice: Callable[[str], None]) -> None:
        self.agent, self.accelerated, self.queues_work = inner.agent, inner.accelerated, inner.queues_work
        self._inner, self._notice = inner, notice
        self._is_fast = {"acting step": inner.accelerated, "update": inner.accelerated}
        self._confirmed: set[tuple[str, int]] = set()

    def outputs(self, situation: Situation) -> Pending:
        self._prepare("acting step", len(situation.observation), lambda: [self._inner.outputs(situation)()])
        return self._inner.outputs(situation)

    def update(self, batches: Batch) -> Pending:
        self._prepare("update", len(batches.reward), lambda: self._trial_update(batches))
        return self._inner.update(batches)

    def is_idle(self) -> bool:
        return self._inner.is_idle()

    def gradients(self, batch: Batch) -> tuple[Array, Arrays]:
        return self._inner.gradients(batch)

    def sync_target(self) -> None:
        self._inner.sync_target()

    def save(self) -> Arrays:
        return self._inner.save()

    def load(self, state: Arrays) -> None:
        self._inner.load(state)

    def _trial_update(self, batches: Batch) -> list[Array]:
        """Give the losses and the change of the weights. The learner is left as it was."""
        start = self.save()
        try:
            losses, after = self._inner.update(batches)(), self.save()
        finally:
            self.load(start)
        return [losses, np.concatenate([(after[k] - start[k]).ravel() for k in start if k.startswith("weights/")])]

    def _prepare(self, step: str, size: int, run: Callable[[], list[Array]]) -> None:
        """Set the learner inside to the fast form of this step, unless that has gone wrong."""
        if self._is_fast[step] and (step, size) not in self._confirmed:
            self._confirmed.add((step, size))
            fault = self._fault_of_fast_form(run)
            if fault:
                self._is_fast[step] = self.accelerated = False
                self._notice(f"the captured or compiled {step} {fault}; it runs as plain steps, which are slower")
        self._inner.accelerated = self._is_fast[step]

    def _fault_of_fast_form(self, run: Callable[[], list[Array]]) -> str | None:
        self._inner.accelerated = False
        expected = run()
        self._inner.accelerated = True
        try:
            error = max(map(relative_error, run(), expected))
        except Exception as failure:  # each framework fails to capture or compile in its own way
            return f"failed ({described(_first_cause(failure)).splitlines()[0][:200]})"
        if error > TOLERANCES[self.agent.ops.precision]:
            return f"differs from the plain one by {error:.1%}"
        return None


def _first_cause(error: BaseException) -> BaseException:
    """Ending a spoiled capture raises too, and that error says only that there was an earlier one."""
    while error.__context__ and not error.__suppress_context__:
        error = error.__context__
    return error
