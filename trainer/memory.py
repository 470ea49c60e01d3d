"""Where the replay's frames go, and whether they fit."""

from __future__ import annotations

import ctypes
import math
import os
import re
import sys
from pathlib import Path

import numpy as np

from .backends.base import Backend, FrameStore
from .errors import NoRoomError

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def allocate_frames(backend: Backend, shape: tuple[int, ...], dtype: str) -> FrameStore:
    """Refuses now a replay that would be killed for memory hours later, as its pages fill."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    on_device = backend.device_store(shape, dtype, size)
    if on_device:
        return on_device
    free = free_memory()
    if size > 0.9 * free:
        fitting = int(shape[0] * 0.7 * free / size)
        raise NoRoomError(
            f"a replay of {shape[0] - 1:,} steps needs {size / 1e9:.1f} GB and {free / 1e9:.1f} GB is free; "
            f"try --set replay_capacity={round(fitting, 2 - len(str(fitting)))}"
        )
    return backend.host_store(shape, dtype)


def free_memory() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own length, total memory, available memory, ...
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[2])
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [1024 * int(kilobytes) for kilobytes in re.findall(r"MemAvailable:\s*(\d+)", _read("/proc/meminfo"))]
    limits += [int(text) for text in map(_read, _CGROUP_LIMITS) if text.strip().isdigit()]
    return min(limits)


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
