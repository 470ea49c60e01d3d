"""Whether a run's processes are at work, as the system sees them."""

import contextlib
import os
import re
import sys
import time

import psutil

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial.records import Record
from rldoctor.hardware.sampling import Monitor

_BUSY_SHARE_OF_A_CORE = 0.2
_SECONDS_OF_GPU_READINGS = 2.0


class Activity:
    def __init__(self, root: int) -> None:
        self._root = psutil.Process(root)
        self._cpu_seconds: dict[int, float] = {}
        self._looked_at = time.monotonic()
        self.alive: set[int] = set()

    def is_busy(self, records: list[Record]) -> bool:
        """Say whether a process has computed since the last look, or is only kept from it by an overloaded machine."""
        now, earlier = time.monotonic(), self._cpu_seconds
        enough = _BUSY_SHARE_OF_A_CORE * (now - self._looked_at)
        self._looked_at, self._cpu_seconds = now, {}
        with contextlib.suppress(psutil.Error):
            for process in self._root.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if process.status() != psutil.STATUS_ZOMBIE:
                        self._cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
        self.alive = set(self._cpu_seconds)
        if any(seconds - earlier.get(pid, 0.0) >= enough for pid, seconds in self._cpu_seconds.items()):
            return True
        observers = {record.observer_thread for record in records}
        return any(_wants_a_core_or_the_disk(pid, observers) for pid in self.alive)

    def keeps_the_gpu_busy(self) -> bool:
        """A program that is jitted from end to end waits on one call, and uses no core."""
        with Monitor(0.2) as monitor:
            monitor.take_baseline(_SECONDS_OF_GPU_READINGS)
        for reading in monitor.readings:
            if reading.shares and any(reading.shares.get(pid) for pid in self.alive):
                return True
            # In a container, NVML may know our processes only by the host's ids.
            if reading.utilisation and len(reading.jobs) <= 1:
                return True
        return False

    def ask_for_stacks(self, record: Record) -> bool:
        """A process that has become another program would die of the signal, so it must be seen to catch it."""
        caught = re.search(r"SigCgt:\s*(\w+)", peek(f"/proc/{record.pid}/status"))
        number = record.stacks_signal
        if number and record.pid in self.alive and caught and int(caught[1], 16) >> (number - 1) & 1:
            with contextlib.suppress(OSError):
                os.kill(record.pid, number)
                return True
        return False


def _wants_a_core_or_the_disk(pid: int, observers: set[int | None]) -> bool:
    if sys.platform != "linux":
        return False
    for thread in names_in(f"/proc/{pid}/task"):
        state = peek(f"/proc/{pid}/task/{thread}/stat", 200).rpartition(") ")[2][:1]
        if state in ("R", "D") and int(thread) not in observers:
            return True
    return False
