"""Environments in other processes. One that dies or hangs is replaced, and the run goes on."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ..arrays import Array
from ..errors import SimulatorError
from .base import Pool, StepResult

START_SECONDS = 120.0  # many workers that start at once on few cores take long
MOST_FAILURES_IN_A_ROW = 3


class WorkerError(Exception):
    """The worker died, hung or raised."""


class Worker(ABC):
    """A Simulator somewhere else."""

    @abstractmethod
    def ask(self, method: str, *arguments: Any) -> None: ...

    @abstractmethod
    def answer(self, timeout: float) -> Any:
        """The result of the last `ask`. Raises WorkerError."""

    @abstractmethod
    def stop(self) -> None: ...


class WorkerPool(Pool):
    is_remote = True

    def __init__(
        self, start: Callable[[int], Worker], size: int, seed: int, timeout: float, notice: Callable[[str], None]
    ) -> None:
        self._start, self._seed, self._timeout, self._notice = start, seed, timeout, notice
        self.size, self._failures = size, [0] * size
        self._workers = [start(seed + lane) for lane in range(size)]
        try:
            self.spaces = self._ask_all("describe")[0]
        except BaseException:
            self.close()
            raise

    def reset(self) -> list[Array]:
        return self._ask_all("reset")

    def send(self, actions: Array) -> None:
        for worker, action in zip(self._workers, actions):
            worker.ask("step", action)

    def _receive(self) -> list[StepResult]:
        deadline, results = time.monotonic() + self._timeout, []
        for lane, worker in enumerate(self._workers):
            try:
                results.append(StepResult(*worker.answer(max(deadline - time.monotonic(), 0.05))))
                self._failures[lane] = 0
            except WorkerError as error:
                frame = self._replace(lane, error, "reset")
                results.append(StepResult(frame, 0.0, restart=frame, lost=True))
        return results

    def save(self) -> list[dict[str, Any] | None]:
        """A worker that fails now is left for the next step to replace."""
        states = []
        for worker in self._workers:
            worker.ask("save")
            try:
                states.append(worker.answer(self._timeout))
            except WorkerError:
                worker.stop()
                states.append(None)
        return states

    def restore(self, states: list[dict[str, Any]]) -> None:
        for worker, state in zip(self._workers, states):
            worker.ask("restore", state)
            worker.answer(START_SECONDS)

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _ask_all(self, method: str) -> list[Any]:
        for worker in self._workers:
            worker.ask(method)
        answers = []
        for lane, worker in enumerate(self._workers):
            try:
                answers.append(worker.answer(max(START_SECONDS, self._timeout)))
            except WorkerError as error:
                answers.append(self._replace(lane, error, method))
        return answers

    def _replace(self, lane: int, error: WorkerError, method: str) -> Any:
        """Put a new worker in the lane, and give its answer to `method`."""
        while True:
            self._workers[lane].stop()
            self._failures[lane] += 1
            if self._failures[lane] >= MOST_FAILURES_IN_A_ROW:
                raise SimulatorError(f"worker {lane} failed {MOST_FAILURES_IN_A_ROW} times in a row; it {error}")
            self._notice(f"worker {lane} {error}; replacing it and dropping its episode")
            self._workers[lane] = worker = self._start(self._seed + self.size + self.replaced)
            self.replaced += 1
            worker.ask(method)
            try:
                return worker.answer(max(START_SECONDS, self._timeout))
            except WorkerError as again:
                error = again
