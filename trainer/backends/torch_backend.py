"""PyTorch."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from ..arrays import Array, Arrays, Tensor
from .base import Backend, FrameStore, Learner
from .ops import CHANNELS_FIRST, CHANNELS_LAST, TILED
from .torch_cuda import upload
from .torch_learner import TorchLearner, TorchOps
from .torch_stores import DeviceStore, HostStore, fits_on_the_card
from .torch_streams import CudaLearner
from .torch_threads import threaded_learner

if TYPE_CHECKING:
    from ..agents.base import Agent


class TorchBackend(Backend):
    name, version = "torch", str(torch.__version__)
    layouts = (TILED, CHANNELS_LAST, CHANNELS_FIRST)

    def __init__(self, on_gpu: bool) -> None:
        self.on_gpu = on_gpu
        self._device = torch.device("cuda" if on_gpu else "cpu")
        self._threads = torch.get_num_threads()
        self.ops = TorchOps(self._device)
        if on_gpu:
            self.device_name = torch.cuda.get_device_name()
            self.compute_capability = torch.cuda.get_device_capability()
            torch.backends.cudnn.benchmark = True

    def learner(self, agent: Agent, state: Arrays) -> Learner:
        if self.on_gpu:
            return CudaLearner(agent, state, self._device)
        return TorchLearner(agent, state, self._device)

    def threaded_learner(self, agent: Agent, state: Arrays) -> Learner | None:
        if agent.spaces.pixels and self._threads > 1:
            return threaded_learner(agent, state, self._threads)
        return None

    def to_device(self, array: Array) -> Tensor:
        return upload(array, self._device)

    def device_store(self, shape: tuple[int, ...], dtype: str, size: int) -> FrameStore | None:
        if self.on_gpu and fits_on_the_card(size):
            return DeviceStore(shape, dtype, self._device)
        return None

    def host_store(self, shape: tuple[int, ...], dtype: str) -> FrameStore:
        if self.on_gpu:
            return HostStore(shape, dtype, self._device)
        return super().host_store(shape, dtype)

    def _allow_tf32(self, allowed: bool) -> None:
        if self.on_gpu:
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


def open_device(prefer_gpu: bool) -> Backend:
    return TorchBackend(prefer_gpu and torch.cuda.is_available())
