"""The replay's frames for a GPU under PyTorch: on the card if they fit, and else in main memory."""

from __future__ import annotations

import gc

import numpy as np
import torch

from ..arrays import Array, Tensor
from .base import FrameStore
from .torch_cuda import upload

_ROOM_TO_TRAIN = 2_000_000_000  # bytes, for the networks, their graphs and cuDNN's trials


def fits_on_the_card(size: int) -> bool:
    gc.collect()
    torch.cuda.empty_cache()  # what torch holds for reuse would count as taken
    free: int = torch.cuda.mem_get_info()[0]
    return size < max(free - _ROOM_TO_TRAIN, 0.6 * free)


class DeviceStore(FrameStore):
    place = "device"

    def __init__(self, shape: tuple[int, ...], dtype: str, device: torch.device) -> None:
        self._frames = torch.zeros(shape, dtype=getattr(torch, dtype), device=device)

    def write(self, slots: Array, frames: Array) -> None:
        self._frames[upload(slots, self._frames.device)] = upload(frames, self._frames.device)

    def gather(self, slots: Array) -> Tensor:
        return self._frames[upload(slots, self._frames.device)]

    def read(self, start: int, stop: int) -> Array:
        return np.asarray(self._frames[start:stop].cpu())


class HostStore(FrameStore):
    """An observation and the next share three of their four frames. Each is sent once, and stacked on the card."""

    def __init__(self, shape: tuple[int, ...], dtype: str, device: torch.device) -> None:
        super().__init__(shape, dtype)
        self._device, self._dtype = device, getattr(torch, dtype)

    def gather(self, slots: Array) -> Tensor:
        distinct, positions = np.unique(slots, return_inverse=True)
        pinned = torch.empty((len(distinct), *self._frames.shape[1:]), dtype=self._dtype, pin_memory=True)
        # With the default mode, NumPy would fill a buffer of its own first.
        self._frames.take(distinct, axis=0, out=pinned.numpy(), mode="clip")
        frames = pinned.to(self._device, non_blocking=True)
        return frames[upload(positions.reshape(slots.shape), self._device)]
