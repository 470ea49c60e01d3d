"""Environments in the trainer's own process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from ..arrays import Array
from ..errors import SimulatorError, described
from .base import Pool, Simulator, StepResult


class LocalPool(Pool):
    def __init__(self, simulators: Sequence[Simulator]) -> None:
        self.simulators, self.size, self.spaces = simulators, len(simulators), simulators[0].spaces

    def reset(self) -> list[Array]:
        with _blaming_the_simulator("reset"):
            return [simulator.reset() for simulator in self.simulators]

    def send(self, actions: Array) -> None:
        self._actions = actions

    def _receive(self) -> list[StepResult]:
        with _blaming_the_simulator("step"):
            return [simulator.step(action) for simulator, action in zip(self.simulators, self._actions)]

    def save(self) -> list[dict[str, Any] | None]:
        return [simulator.save() for simulator in self.simulators]

    def restore(self, states: list[dict[str, Any]]) -> None:
        for simulator, state in zip(self.simulators, states):
            simulator.restore(state)

    def close(self) -> None:
        for simulator in self.simulators:
            simulator.close()


@contextlib.contextmanager
def _blaming_the_simulator(method: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:  # some call sys.exit() when their window is closed
        raise SimulatorError(f"the environment's {method} raised {described(error)}") from error
