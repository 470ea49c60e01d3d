"""Keeping a GPU busy from PyTorch: copies that don't block, and CUDA graphs in place of many small launches."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from ..arrays import Array, Record, Tensor, mapped, tensors_in
from .base import Pending

_WARM_UP_RUNS = 3


def upload(value: Tensor, device: torch.device) -> Tensor:
    if not isinstance(value, np.ndarray):
        return value
    if device.type != "cuda":
        return torch.from_numpy(np.ascontiguousarray(value))
    # NumPy fills the buffer. torch would wake a pool of threads for it, which then spin on the emulator's cores.
    pinned = torch.empty(value.shape, dtype=getattr(torch, value.dtype.name), pin_memory=True)
    pinned.numpy()[...] = value
    return pinned.to(device, non_blocking=True)


def download(tensor: Tensor) -> Pending:
    """Queue the copy now, so that waiting for it does not also wait for work that is queued later."""
    if not tensor.is_cuda:
        return tensor.numpy  # type: ignore[no-any-return]
    host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor, non_blocking=True)
    copied = torch.cuda.Event()
    copied.record()

    def wait() -> Array:
        copied.synchronize()
        return np.array(host.numpy())

    return wait


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]  # the graph reads these very tensors, and writes to `output`
    output: Tensor


class Graphs:
    """One step's CUDA graphs, one for each shape of input. `changes` are the tensors that the step writes to.

    The step is passed to each call and never kept. It is a method of the learner that owns these graphs, and such a
    cycle would keep dead graphs until the garbage collector next ran.
    """

    def __init__(self, changes: list[Tensor]) -> None:
        self._changes = changes
        self._by_shape: dict[tuple[object, ...], _Captured] = {}

    def run(self, step: Callable[[Record], Tensor], given: Record) -> Tensor:
        shapes = tuple(tensor.shape for tensor in tensors_in(given))
        if shapes not in self._by_shape:
            self._by_shape[shapes] = self._capture(step, given)
        captured = self._by_shape[shapes]
        for fixed, tensor in zip(captured.inputs, tensors_in(given)):
            fixed.copy_(tensor)
        captured.graph.replay()
        return captured.output

    def _capture(self, step: Callable[[Record], Tensor], given: Record) -> _Captured:
        fixed = mapped(torch.clone, given)
        before = [tensor.detach().clone() for tensor in self._changes]
        # cuDNN and cuBLAS must choose their algorithms before the capture, and on a side stream.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP_RUNS):
                step(fixed)
        torch.cuda.current_stream().wait_stream(side)
        for tensor, value in zip(self._changes, before):
            tensor.detach().copy_(value)
        graph = torch.cuda.CUDAGraph()
        # The stream's context puts the stream back if the capture fails; the graph's own does not.
        with no_garbage_collection(), torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
            output = step(fixed)
        return _Captured(graph, list(tensors_in(fixed)), output)


@contextlib.contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Freeing a graph during a capture ruins the capture, and recent releases of torch no longer collect beforehand."""
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
