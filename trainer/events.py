"""What the trainer tells the doctor. Each event crosses as one line of JSON, under its class's name."""

from __future__ import annotations

import json
import os
import time
from dataclasses import asdict, dataclass
from typing import TextIO

EVENT_MARK = "@rldoctor-event "
PARTS = ("environment", "acting", "learning", "transfer")  # of the loop's time
PROGRESS_SECONDS = 0.25


@dataclass(frozen=True)
class Event:
    pass


@dataclass(frozen=True)
class Phase(Event):
    name: str
    backend: str = ""  # the doctor fills this in


@dataclass(frozen=True)
class Notice(Event):
    text: str


@dataclass(frozen=True)
class DeviceOpened(Event):
    version: str  # the framework's
    device: str  # cuda or cpu
    name: str
    uuid: str | None
    precision: str = "fp32"  # the one that runs, which a device may force to differ from the one asked for


@dataclass(frozen=True)
class Started(Event):
    agent: str
    env: str
    envs: int
    pixels: bool
    layout: str | None  # of images
    resumed_from: int | None = None
    replay_on: str | None = None  # device or host


@dataclass(frozen=True)
class Progress(Event):
    steps: int
    updates: int = 0
    loss: float | None = None
    total: int | None = None
    seconds: float | None = None
    steps_per_second: float | None = None
    utilisation: int | None = None  # the GPU's; the doctor fills this in


@dataclass(frozen=True)
class NumbersChecked(Event):
    passed: bool
    errors: dict[str, float]  # relative, for outputs, losses and gradients
    tolerances: dict[str, float]

    def differences(self) -> str:
        """Name those that are out of tolerance."""
        wrong = []
        for kind, error in self.errors.items():
            if error > self.tolerances[kind]:
                wrong.append(f"{kind} by {error:.2g} (allowed: {self.tolerances[kind]:g})")
        return ", ".join(wrong)


@dataclass(frozen=True)
class LearningChecked(Event):
    passed: bool
    task: str
    solved: int
    starts: int
    value: float | None  # the mean that the agent gives the starts; None for continuous actions
    updates: int
    curve: list[tuple[int, int]]  # updates, and starts solved by then


@dataclass(frozen=True)
class Speed(Event):
    """The figures of the timed window."""

    steps: int
    updates: int
    seconds: float
    steps_per_second: float
    warm_up_seconds: float | None = None
    split: dict[str, float] | None = None  # the share of the time that each of PARTS took
    accelerated: bool = False
    workers_replaced: int = 0


@dataclass(frozen=True)
class Scaling(Event):
    points: list[tuple[int, float]]  # workers, and their steps a second


@dataclass(frozen=True)
class Episode(Event):
    steps: int
    score: float


@dataclass(frozen=True)
class Evaluation(Event):
    steps: int
    score: float


@dataclass(frozen=True)
class Saving(Event):
    """A checkpoint is being written, so silence is no hang."""


@dataclass(frozen=True)
class NewestCheckpoint(Event):
    path: str
    steps: int


@dataclass(frozen=True)
class Recorded(Event):
    path: str


@dataclass(frozen=True)
class Stopped(Event):
    reason: str  # finished, interrupted or time-limit


@dataclass(frozen=True)
class Failed(Event):
    kind: str  # the id of a finding, or "usage"
    message: str


@dataclass(frozen=True)
class Finished(Event):
    """The job went through. Any ending without this event is a failure."""


def private_stdout() -> int:
    """Take standard output for ourselves. Whatever a library prints from now on goes to standard error."""
    descriptor = os.dup(1)
    os.dup2(2, 1)
    return descriptor


class Reporter:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._last_progress = 0.0
        self.orphaned = False  # the doctor is gone

    def emit(self, event: Event) -> None:
        try:
            self._stream.write(f"\n{EVENT_MARK}{json.dumps({'event': type(event).__name__, **asdict(event)})}\n")
            self._stream.flush()
        except OSError:
            self.orphaned = True

    def notice(self, text: str) -> None:
        self.emit(Notice(text))

    def progress_due(self) -> bool:
        now = time.monotonic()
        if now - self._last_progress < PROGRESS_SECONDS:
            return False
        self._last_progress = now
        return True
