"""What the trainer asks of a framework."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, Arrays, Batch, Situation, Tensor, Tensors
from .ops import CHANNELS_LAST, TILED, Ops

if TYPE_CHECKING:
    from ..agents.base import Agent

Pending = Callable[[], Array]  # a result that may still be in the making; calling it waits

STATE_GROUPS = ("weights", "target", "first", "second")


class Learner(ABC):
    """An agent's weights, target weights and optimiser state on a device, and the steps that use them.

    Steps take effect in the order in which they were asked for, but may do so after the call has returned.
    """

    agent: Agent
    accelerated: bool  # steps are captured as CUDA graphs or compiled by XLA
    queues_work = False  # its steps run while the caller goes on

    @abstractmethod
    def outputs(self, situation: Situation) -> Pending: ...

    @abstractmethod
    def update(self, batches: Batch) -> Pending:
        """Make one optimiser step for each batch along the first axis. It gives the losses, update x transition."""

    def is_idle(self) -> bool:
        """Say whether every update is known to be over, so that `outputs` would be answered at once."""
        return False

    @abstractmethod
    def gradients(self, batch: Batch) -> tuple[Array, Arrays]:
        """Give one batch's losses, and the gradients that an update would follow."""

    @abstractmethod
    def sync_target(self) -> None:
        """Copy the online weights to the target network."""

    @abstractmethod
    def save(self) -> Arrays:
        """Give copies of the whole state, named GROUP/WEIGHT, and the optimiser's "count"."""

    @abstractmethod
    def load(self, state: Arrays) -> None: ...


def initial_state(weights: Arrays) -> Arrays:
    state = {"count": np.zeros(1, np.float32)}
    for name, value in weights.items():
        for kind in STATE_GROUPS:
            state[f"{kind}/{name}"] = value.copy() if kind in ("weights", "target") else np.zeros_like(value)
    return state


def group(state: Tensors, kind: str) -> Tensors:
    """One of STATE_GROUPS, under the weights' own names."""
    return {key.partition("/")[2]: value for key, value in state.items() if key.startswith(f"{kind}/")}


class FrameStore:
    """The replay's frames, in main memory. A backend may keep them on its GPU instead."""

    place = "host"  # or "device"

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self._frames: Tensor = np.zeros(shape, dtype)

    def write(self, slots: Array, frames: Array) -> None:
        self._frames[slots] = frames

    def gather(self, slots: Array) -> Tensor:
        return self._frames.take(slots, axis=0)

    def read(self, start: int, stop: int) -> Array:
        return np.asarray(self._frames[start:stop])


class Backend(ABC):
    name: str
    version: str
    ops: Ops
    on_gpu: bool
    device_name: str = "CPU"
    compute_capability: tuple[int, ...] | None = None  # of the GPU, where the framework tells it
    layouts: tuple[str, ...] = (TILED, CHANNELS_LAST)  # those worth comparing on a GPU
    why_no_device_store = "the card has no room for them (a smaller replay_capacity may fit)"

    @abstractmethod
    def learner(self, agent: Agent, state: Arrays) -> Learner: ...

    def threaded_learner(self, agent: Agent, state: Arrays) -> Learner | None:
        """Make a learner that shares each update among the CPU's threads, if this backend has one for the agent."""
        return None

    @abstractmethod
    def to_device(self, array: Array) -> Tensor: ...

    def device_store(self, shape: tuple[int, ...], dtype: str, size: int) -> FrameStore | None:
        """Make a store of `size` bytes on the GPU, if this backend has one and it fits."""
        return None

    def host_store(self, shape: tuple[int, ...], dtype: str) -> FrameStore:
        return FrameStore(shape, dtype)

    def has_precision(self, precision: str) -> bool:
        """Cards before Ampere have neither TF32 nor bfloat16. A CPU has no TF32, and may only imitate bfloat16."""
        if not self.on_gpu:
            return precision != "tf32"
        return precision == "fp32" or self.compute_capability is None or self.compute_capability >= (8, 0)

    def set_precision(self, precision: str) -> None:
        """This applies to steps that have not yet been captured or compiled."""
        self.ops.precision = precision
        self._allow_tf32(precision == "tf32")

    @abstractmethod
    def _allow_tf32(self, allowed: bool) -> None: ...
