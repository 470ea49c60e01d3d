"""Running the trainer in the target interpreter, and listening to its events."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, TypeVar, cast

from pydantic import TypeAdapter

from rldoctor import trainer
from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.base.system.debug import debug
from rldoctor.trainer import events
from rldoctor.trainer.events import Failed, Finished, Notice, Phase, Saving, Started
from rldoctor.trainer.job import HUNG_SIGNAL, Job

Kind = TypeVar("Kind", bound=events.Event)
Listener = Callable[[events.Event], None]
_FOLDER = Path(trainer.__file__).parent
_SETTINGS = {
    "TF_CPP_MIN_LOG_LEVEL": "0",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "PYTHONIOENCODING": "utf-8",
    "PYTHONFAULTHANDLER": "1",
    "GOMP_SPINCOUNT": "10000",  # on a busy machine, torch's threads would spin on the core that the other one needs
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the folder and rebuild its environment
}
_MOST_NOTICES = 100
_SECONDS_TO_EXIT = 5
_SECONDS_TO_BREAK_OFF = 10


@dataclass(frozen=True)
class Launched(events.Event):
    """The first event of every job. The doctor gives it, not the trainer."""

    pid: int


@dataclass
class Transcript:
    """What a job said, however it ended."""

    notices: list[str] = field(default_factory=list)
    failure: Failed | None = None
    output: str = ""  # the end of its standard error
    _latest: dict[type[events.Event], events.Event] = field(default_factory=dict)

    def add(self, event: events.Event) -> None:
        self._latest[type(event)] = event
        if isinstance(event, Notice) and len(self.notices) < _MOST_NOTICES:
            self.notices.append(event.text)
        if isinstance(event, Failed):
            self.failure = self.failure or event

    def last(self, kind: type[Kind]) -> Kind | None:
        return cast(Kind | None, self._latest.get(kind))


def run_job(python: str, job: Job, listen: Listener, *, patience: float, legacy: bool = False) -> Transcript:
    """Run a job in that interpreter, and return what it said.

    A job fails unless it announces that it has finished. One that is silent for `patience` seconds has hung.
    """
    script = [str(_FOLDER / "legacy.py")] if legacy else [str(_FOLDER / "launch.py"), "main"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = processes.start([python, *script], env={**_SETTINGS, **os.environ}, **pipes)
    assert process.stdin
    assert process.stderr
    tail = deque[bytes](maxlen=300)
    status = None
    try:
        draining = threading.Thread(target=tail.extend, args=(process.stderr,), daemon=True)
        draining.start()
        with contextlib.suppress(OSError), process.stdin:
            process.stdin.write(json.dumps(asdict(job)).encode() + b"\n")
        listen(Launched(process.pid))
        transcript = _Follower(process, job, listen, patience).until_the_end()
        with contextlib.suppress(subprocess.TimeoutExpired):
            hung = transcript.failure and transcript.failure.kind == "run-hung"
            status = process.wait(0 if hung else _SECONDS_TO_EXIT)
    finally:
        processes.kill(process)
    draining.join(1)
    transcript.output = b"".join(list(tail)).decode(errors="replace")[-20_000:]
    if not transcript.failure and not transcript.last(Finished):
        transcript.failure = _unannounced_ending(status)
    if transcript.failure and transcript.failure.kind == "usage":
        raise UsageError(transcript.failure.message)
    return transcript


def _unannounced_ending(status: int | None) -> Failed:
    ending = "stopped reporting" if status is None else processes.Finished(status, "", "").ending
    message = f"the trainer {ending} before its work was done."
    if status == -9:
        message += " This is how the system ends a process that runs out of memory."
    return Failed("run-failed", message)


class _Follower:
    """Passes a running job's events on, and deals with its silence and with Ctrl-C."""

    def __init__(self, process: "subprocess.Popen[bytes]", job: Job, listen: Listener, patience: float) -> None:
        self._process = process
        self._job = job
        self._listen = listen
        self._patience = patience
        self._transcript = Transcript()
        self._events = queue.SimpleQueue[events.Event | None]()
        self._deadline: float | None = time.monotonic() + patience
        self._asked_to_stop = False
        threading.Thread(target=_read_events, args=(process.stdout, self._events), daemon=True).start()

    def until_the_end(self) -> Transcript:
        while True:
            try:
                if not self._hear_one():
                    return self._transcript
            except KeyboardInterrupt:
                if self._asked_to_stop or not self._has_work_to_save:
                    raise
                self._asked_to_stop = True
                self._process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))
                self._listen(Notice("saving a checkpoint; interrupt again to stop without one"))

    @property
    def _has_work_to_save(self) -> bool:
        return self._job.command == "train" and self._transcript.last(Started) is not None

    def _hear_one(self) -> bool:
        """Wait a moment for an event, and pass it on. Return False when nothing more is to be expected."""
        try:
            event = self._events.get(timeout=0.5)
        except queue.Empty:
            if self._process.poll() is not None:  # something that it started still holds the pipe
                return False
            if self._deadline is None or time.monotonic() < self._deadline:
                return True
            return self._break_off()
        if event is None:
            return False
        if isinstance(event, Saving):
            self._deadline = None
        elif isinstance(event, Failed | Finished):
            self._deadline = time.monotonic() + _SECONDS_TO_BREAK_OFF
        else:
            self._deadline = time.monotonic() + self._patience
        self._transcript.add(event)
        self._listen(event)
        return True

    def _break_off(self) -> bool:
        """Record the hang. A run with work to save is given one chance to do so, and then the result is True."""
        if self._transcript.failure or self._transcript.last(Finished):
            return False
        phase = self._transcript.last(Phase) or Phase(self._job.command)
        silence = f"the run was silent for {self._patience:g} s during {phase.name}"
        self._transcript.add(Failed("run-hung", f"{silence}: the environment or the GPU hangs"))
        if not self._has_work_to_save or not hasattr(signal, HUNG_SIGNAL):
            return False
        self._process.send_signal(getattr(signal, HUNG_SIGNAL))
        self._deadline = time.monotonic() + _SECONDS_TO_BREAK_OFF
        return True


def _read_events(stream: IO[bytes], heard: "queue.SimpleQueue[events.Event | None]") -> None:
    readers = {kind.__name__: TypeAdapter(kind) for kind in events.Event.__subclasses__()}
    with stream:
        for line in stream:
            if line.startswith(events.EVENT_MARK.encode()):
                try:
                    # JSON has no NaN, and a diverged run can produce one.
                    fields = json.loads(line[len(events.EVENT_MARK) :], parse_constant=lambda _: None)
                    heard.put(readers[fields.pop("event")].validate_python(fields))
                except (ValueError, KeyError) as error:
                    debug(f"unreadable event {line!r}: {error}")
    heard.put(None)
