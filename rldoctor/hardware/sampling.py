"""NVML's readings and a process tree's load, sampled in the background."""

import contextlib
import subprocess
import sys
import threading
import time

import psutil

from rldoctor.base import probes
from rldoctor.base.system import processes
from rldoctor.hardware.driver import pynvml_folder
from rldoctor.hardware.readings import Reading

_MOST_SAMPLES = 20_000
_FIRST_SAMPLE_SECONDS = 5.0


class Monitor:
    """Samples from entry to exit. NVML runs in a child, so a driver that hangs mid-run costs only the readings."""

    def __init__(self, interval: float) -> None:
        self.readings: list[Reading] = []
        self.error: str | None = None
        self.pids: set[int] = set()
        self.busiest_core: list[float] = []  # the load of the tree's busiest process, 1 for a whole core
        self._interval = interval
        self._kept_every = 1
        self._sampled = threading.Event()
        self._stopped = threading.Event()

    def __enter__(self) -> "Monitor":
        command = [sys.executable, "-I", "-S", probes.script("sampler"), pynvml_folder(), str(self._interval)]
        self._sampler = processes.start(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        threading.Thread(target=self._listen, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        processes.kill(self._sampler)

    def take_baseline(self, seconds: float) -> None:
        """Let the cards be seen before our work starts."""
        if self._sampled.wait(_FIRST_SAMPLE_SECONDS) and self.readings:
            time.sleep(seconds)

    def follow(self, pid: int) -> None:
        self.pids.add(pid)
        threading.Thread(target=self._follow, args=(pid,), daemon=True).start()

    def _listen(self) -> None:
        assert self._sampler.stdout
        with self._sampler.stdout as lines:
            for count, line in enumerate(lines):
                for result in probes.results(line.decode(errors="replace")):
                    self.error = result.get("error")
                    if count % self._kept_every == 0:
                        self.readings += [Reading.from_probe(result["time"], card) for card in result.get("cards", [])]
                if len(self.readings) > _MOST_SAMPLES:
                    self._thin_out()
                self._sampled.set()
        if not self._stopped.is_set() and not self.error:
            self.error = "NVML stopped answering" if self.readings else "NVML lists no GPU"
        self._sampled.set()

    def _thin_out(self) -> None:
        """Keep every second sample, past and future, so that a run of days keeps a thinner record of all of it."""
        times = sorted({reading.time for reading in self.readings})
        kept_times = set(times[::2])
        self.readings = [reading for reading in self.readings if reading.time in kept_times]
        self._kept_every *= 2

    def _follow(self, pid: int) -> None:
        known: dict[int, psutil.Process] = {}
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(pid)
            while not self._stopped.is_set() and (self.readings or not self.error):
                tree = [root, *root.children(recursive=True)]
                # A Process measures its load since it was last asked, so those already known are kept.
                known = {process.pid: known.get(process.pid, process) for process in tree}
                self.pids = self.pids | set(known)
                self.busiest_core.append(max(map(_load, known.values())))
                self._stopped.wait(1.0)


def _load(process: psutil.Process) -> float:
    try:
        return process.cpu_percent() / 100
    except psutil.Error:
        return 0.0
