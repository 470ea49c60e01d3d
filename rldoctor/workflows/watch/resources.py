"""What the job may use of the machine, and what it has used over time."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial.records import Records

_FIRST_INTERVAL = 1.0
_MOST_POINTS = 400
_CGROUPS = Path("/sys/fs/cgroup")


class Point(NamedTuple):
    seconds: float
    steps: int
    memory: int  # in bytes, of all its processes
    memory_left: float  # that it could still take at that moment


class Resources:
    """It looks at the process tree in the background. The longer the run, the less often, so it never grows."""

    def __init__(self, records: Records | None, on_point: Callable[["Resources"], None] | None = None) -> None:
        self.points: list[Point] = []
        self.cores: float = os.cpu_count() or 1  # that the job may use
        self.is_limited_by_quota = False
        self.renders_in_software = False
        self.load_before = psutil.getloadavg()[0]
        self._records = records
        self._on_point = on_point
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, pid: int) -> None:
        self._thread = threading.Thread(target=self._follow, args=(pid,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread:
            self._thread.join()

    def _follow(self, pid: int) -> None:
        began = time.monotonic()
        interval = _FIRST_INTERVAL
        while True:
            with contextlib.suppress(psutil.Error, OSError):
                self._look(psutil.Process(pid), time.monotonic() - began)
            if len(self.points) > _MOST_POINTS:
                self.points = self.points[::2]
                interval *= 2
            if self._stopped.wait(interval):
                return

    def _look(self, root: psutil.Process, seconds: float) -> None:
        memory = 0
        allowed: set[int] = set()
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                used = process.memory_info()
                memory += used.rss - getattr(used, "shared", 0)  # libraries would be counted for each worker
                if hasattr(process, "cpu_affinity"):
                    allowed.update(process.cpu_affinity())
            tasks = f"/proc/{process.pid}/task"
            if any(peek(f"{tasks}/{task}/comm").startswith("llvmpipe") for task in names_in(tasks)[:256]):
                self.renders_in_software = True
        if not memory:
            return  # it has just ended
        cores = len(allowed) or self.cores
        quota = _cpu_quota(root.pid)
        self.cores = min(cores, quota)
        self.is_limited_by_quota = quota < cores
        steps = 0
        if self._records:
            self._records.refresh()
            steps = self._records.counts().steps
        self.points.append(Point(seconds, steps, memory, _memory_left(root.pid)))
        if self._on_point:
            self._on_point(self)


def _memory_left(pid: int) -> float:
    """Give the bytes that the job can still take, from the machine or within its container's or Slurm's limit."""
    left = float(psutil.virtual_memory().available)
    for group in _cgroups_of(pid):
        limit = peek(group / "memory.max").strip()
        facts = peek(group / "memory.stat").split()
        if limit.isdigit() and "anon" in facts:
            left = min(left, int(limit) - int(facts[facts.index("anon") + 1]))
    return left


def _cpu_quota(pid: int) -> float:
    """Return the cores that the tightest quota allows, in cgroups v2 or v1, or infinity if there is none."""
    pairs = [peek(group / "cpu.max").split() for group in _cgroups_of(pid)]
    pairs.append([peek(_CGROUPS / f"cpu/cpu.cfs_{name}_us").strip() for name in ("quota", "period")])
    cores = math.inf
    for pair in pairs:
        if len(pair) == 2 and all(map(str.isdigit, pair)):
            quota, period = pair
            cores = min(cores, int(quota) / int(period))
    return cores


def _cgroups_of(pid: int) -> list[Path]:
    """List the process's own group and those above it, since a limit on any of them binds it."""
    own = _CGROUPS / peek(f"/proc/{pid}/cgroup").rpartition("0::")[2].strip().lstrip("/")
    return [group for group in (own, *own.parents) if group.is_relative_to(_CGROUPS)]
