"""What the loop asks of environments."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..arrays import Array, Spaces
from ..errors import NotFiniteError


@dataclass(frozen=True)
class Recipe:
    """Enough to make an environment in any process."""

    env: str
    sticky_actions: bool = True
    max_steps: int = 27_000
    render: bool = False


class StepResult(NamedTuple):
    frame: Array  # what the action led to, even if the episode ended there
    reward: float
    terminated: bool = False  # ended by the task, not by a time limit
    restart: Array | None = None  # the first frame of the next episode, if this one is over
    lost: bool = False  # the simulator failed: only `restart` means anything


class Simulator(ABC):
    """One environment, which starts its next episode by itself."""

    spaces: Spaces

    @abstractmethod
    def reset(self) -> Array: ...

    @abstractmethod
    def step(self, action: Any) -> StepResult: ...

    def describe(self) -> Spaces:
        return self.spaces

    def render(self) -> Array | None:
        return None

    def save(self) -> dict[str, Any] | None:
        """The state as JSON values, where it can be saved."""
        return None

    def restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027 (most have nothing to close)
        pass


class Pool(ABC):
    """Several environments that step together."""

    size: int
    spaces: Spaces
    is_remote = False  # they run in other processes
    replaced = 0  # workers that died or hung

    @abstractmethod
    def reset(self) -> list[Array]: ...

    def step(self, actions: Array) -> list[StepResult]:
        self.send(actions)
        return self.receive()

    @abstractmethod
    def send(self, actions: Array) -> None:
        """Begin a step. Environments on other threads or in other processes take it while the caller goes on."""

    def receive(self) -> list[StepResult]:
        """Wait for the step that `send` began."""
        results = self._receive()
        for result in results:
            if not math.isfinite(result.reward):
                raise NotFiniteError(f"the environment gave a reward of {result.reward}; every reward must be finite")
        return results

    @abstractmethod
    def _receive(self) -> list[StepResult]: ...

    @abstractmethod
    def close(self) -> None: ...

    def save(self) -> list[dict[str, Any] | None]:
        return [None] * self.size

    def restore(self, states: list[dict[str, Any]]) -> None:
        raise NotImplementedError
