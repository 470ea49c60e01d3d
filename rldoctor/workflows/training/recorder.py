"""A bench's events beside NVML's readings."""

import time
from dataclasses import replace

from rldoctor.hardware.sampling import Monitor
from rldoctor.trainer.events import Event, Phase, Progress, Speed
from rldoctor.workflows.training.launch import Launched, Listener
from rldoctor.workflows.training.results import Run
from rldoctor.workflows.watch import attribution

Curves = dict[str, list[tuple[float, float]]]


class Recorder:
    """Keeps from a job's events what the report needs, and passes them on with the backend and the GPU's load."""

    def __init__(self, monitor: Monitor, backend: str, forward: Listener) -> None:
        self.monitor = monitor
        self._backend = backend
        self._forward = forward
        self.speeds: list[Speed] = []  # the timed window so far, a few times a second
        self._phase = ""
        self._launched = time.time()
        self._window_began: float | None = None
        self._window_ended: float | None = None

    def hear(self, event: Event) -> None:
        match event:
            case Launched(pid=pid):
                self._launched = time.time()
                self.monitor.follow(pid)
            case Phase(name=name):
                self._phase = name
                event = replace(event, backend=self._backend)
                if name == "speed":
                    self._window_began = time.time()
            case Progress():
                if self._phase == "speed" and event.seconds:
                    self.speeds.append(Speed(event.steps, event.updates, event.seconds, event.steps / event.seconds))
                loads = [reading.utilisation or 0 for reading in self.monitor.readings[-8:]]
                event = replace(event, utilisation=max(loads, default=None))
            case Speed():
                self._window_ended = time.time()
        self._forward(event)

    def usage(self, uuid: str | None) -> attribution.Usage:
        """Judge the timed window or, if NVML saw too little of that, the whole run."""
        readings = self.monitor.readings
        launched = self._launched
        pids = self.monitor.pids
        until_the_end = [reading for reading in readings if reading.time <= (self._window_ended or time.time())]
        timed = attribution.best_usage(until_the_end, launched, self._window_began or launched, pids, uuid)
        whole = attribution.best_usage(readings, launched, launched, pids, uuid)
        if timed.state == "ours":
            return timed
        if whole.state == "ours" or not timed.figures:
            return whole
        return timed

    def curves(self, run: Run) -> Curves:
        rates = []
        for earlier, later in zip(self.speeds, self.speeds[4:], strict=False):
            rate = (later.steps - earlier.steps) / (later.seconds - earlier.seconds)
            rates.append((later.seconds, rate))
        # Where several readings have the same time, the busiest is the one that stays.
        busiest_last = sorted(self.monitor.readings, key=lambda reading: reading.utilisation or 0)
        loads = {reading.time - self._launched: reading.utilisation or 0 for reading in busiest_last}
        return {
            f"{run.backend}: starts solved, by update": list(run.learning.curve) if run.learning else [],
            f"{run.backend}: steps a second, by second": rates,
            f"{run.backend}: GPU utilisation (%), by second": sorted(loads.items()) if run.device == "cuda" else [],
        }
