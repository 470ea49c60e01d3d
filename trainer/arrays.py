"""Names for the values that pass between the trainer's parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
Tensor = Any  # an array of whichever backend is in use
Tensors = dict[str, Tensor]
Noise = tuple[Tensor, ...]  # an agent's random inputs; NumPy draws them, so that every backend makes the same run
Record = TypeVar("Record", bound=tuple[Any, ...])

FRAME_SIZE = 84


class Batch(NamedTuple):
    """B transitions from the replay. With an update_horizon of n, each spans up to n steps."""

    observation: Tensor  # [B, 4, 84, 84] bytes, or [B, 1, features]
    action: Tensor  # [B], or [B, dimensions] when continuous
    reward: Tensor  # [B]; over n steps, their discounted sum
    next_observation: Tensor  # shaped as the observation
    continues: Tensor  # [B]: 1, or 0 if the episode terminated; over n steps, gamma ** (n - 1) in place of 1
    importance: Tensor  # [B]: 1, or the weight that corrects for a prioritised draw
    noise: Noise = ()


class Situation(NamedTuple):
    """What an agent acts on, in each of N environments."""

    observation: Tensor  # [N, 4, 84, 84] bytes, or [N, 1, features]
    noise: Noise = ()


@dataclass(frozen=True)
class Spaces:
    """What an agent needs to know about an environment."""

    frame_shape: tuple[int, ...]  # (84, 84) for images, (features,) for vectors
    actions: int  # the number of choices, or of dimensions when continuous
    continuous: bool = False

    @property
    def pixels(self) -> bool:
        return len(self.frame_shape) == 2

    @property
    def frame_dtype(self) -> str:
        return "uint8" if self.pixels else "float32"

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.frame_shape) * np.dtype(self.frame_dtype).itemsize

    @property
    def stack(self) -> int:
        """How many frames make one observation."""
        return 4 if self.pixels else 1


def mapped(change: Callable[[Tensor], Tensor], record: Record) -> Record:
    """A Batch or a Situation with every tensor changed."""
    fields = (tuple(map(change, field)) if isinstance(field, tuple) else change(field) for field in record)
    return cast(Any, type(record))(*fields)  # type: ignore[no-any-return]


def tensors_in(record: tuple[Any, ...]) -> Iterator[Tensor]:
    for field in record:
        yield from field if isinstance(field, tuple) else (field,)


def unstacked(batches: Batch) -> list[Batch]:
    """The batches that lie along the first axis of `batches`."""

    def one(index: int) -> Batch:
        return mapped(lambda tensor: tensor[index], batches)

    return [one(index) for index in range(batches.reward.shape[0])]
