"""Following one run from its start to a verdict, and then stopping it."""

import contextlib
import os
import re
import threading
import time
from dataclasses import dataclass, replace

from rldoctor.base.system import processes
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial import loops, warden
from rldoctor.diagnose.trial.activity import Activity
from rldoctor.diagnose.trial.deaths import Death, first_death
from rldoctor.diagnose.trial.judge import Judge, Moment, Verdict
from rldoctor.diagnose.trial.layers import Layer
from rldoctor.diagnose.trial.records import Counts, Place, Record, Records, Stack
from rldoctor.diagnose.trial.sandbox import start_warden
from rldoctor.model.failure import Command

_KEPT_BYTES, _RECENT_BYTES, _MOST_LINES_REMEMBERED = 1 << 20, 4096, 10_000
_POLL_SECONDS, _MOMENT_SECONDS = 0.01, 0.25
_SECONDS_TO_END_AFTER_A_DEATH, _SECONDS_FOR_A_BACKGROUND_START, _SECONDS_UNTIL_FROZEN = 2.0, 1.0, 2.0
_LIBRARY_FILE = re.compile(r"[/\\](lib[/\\]python\d\.\d+|Lib)[/\\]|^<")


@dataclass(frozen=True)
class Observation:
    """How a run stood just before it was stopped. What it raises on being stopped is no fault."""

    verdict: Verdict | None  # None if it ended, or something in it died
    status: int | None
    output: str
    death: Death | None
    seconds: float
    working_seconds: float
    still_seconds: float
    counts: Counts
    steps_per_second: float | None
    device: str | None
    modules: set[str]
    missed_imports: list[str]
    prefixes: set[str]  # of the Pythons that it started
    stacks: list[Stack]  # the main thread's, for each process that had not ended by itself


class Observer:
    def __init__(self, command: Command, orders: warden.Orders, layer: Layer) -> None:
        self._command, self._layer = command, layer
        self._judge = Judge(command, min(command.seconds + command.patience, processes.time_left()))
        self._records = Records(layer.records)
        self._output, self._output_seen = bytearray(), b""
        self._lines_seen: set[bytes] = set()
        self._gpu_is_busy_until = 0.0
        self._started = time.monotonic()
        self._warden = start_warden(orders)
        self._activity = Activity(self._warden.pid)
        arguments = (self._warden.stdout, self._output, _KEPT_BYTES)
        self._reader = threading.Thread(target=processes.drain, args=arguments, daemon=True)
        self._reader.start()

    def observe(self) -> Observation:
        """Nothing of the run is left when this returns or raises."""
        try:
            observation = self._until_it_is_known()
            had_ended_whole = not self._activity.alive
        finally:
            self._stop()
        if had_ended_whole:  # its last words may still have been in the pipe
            observation = replace(observation, output=self._text())
        return observation

    def _until_it_is_known(self) -> Observation:
        ended_at = died_at = verdict = None
        while verdict is None:
            status = self._wait_a_moment(until_it_ends=ended_at is None)
            now = time.monotonic()
            self._records.refresh()
            moment = self._moment(now)
            if status is not None:
                ended_at = ended_at or now
                if status or not self._goes_on_in_the_background(now - ended_at):
                    break
            if self._death():  # the program may be about to end, and to say more
                died_at = died_at or now
                if now - died_at >= _SECONDS_TO_END_AFTER_A_DEATH:
                    break
            else:
                verdict = self._verdict_on(moment)
        return self._observation(verdict, None if verdict else status)

    def _wait_a_moment(self, *, until_it_ends: bool) -> int | None:
        """Give the command's exit status, if it has one."""
        deadline = time.monotonic() + _MOMENT_SECONDS
        while True:
            status = peek(self._layer.records / warden.STATUS)
            if not status and self._warden.poll() is not None:
                raise OSError(f"the process that guards the trial ended: {self._text()[-300:]}")
            if (status and until_it_ends) or time.monotonic() >= deadline:
                return int(status) if status else None
            time.sleep(_POLL_SECONDS)

    def _goes_on_in_the_background(self, seconds_since_the_end: float) -> bool:
        """A launcher may start its runs and leave. What else a Python program leaves behind are only its helpers."""
        everyone, alive = self._records.all, self._activity.alive
        was_python = any(record.parent == self._warden.pid and record.ended for record in everyone[:1])
        living = [record for record in everyone if record.pid in alive and not record.ended]
        if was_python:
            is_known = alive <= {record.pid for record in everyone if record.program}
            runs = [record for record in living if _runs_a_script_of_the_users(record)]
        else:
            is_known = not alive
            runs = [record for record in living if not self._records.has_python_parent(record)]
        return bool(runs) or (not is_known and seconds_since_the_end < _SECONDS_FOR_A_BACKGROUND_START)

    def _death(self) -> Death | None:
        return first_death(self._records, self._activity.alive, self._output_seen.decode(errors="replace"))

    def _verdict_on(self, moment: Moment) -> Verdict | None:
        verdict = self._judge.look(moment)
        if not verdict or verdict.outcome != "stalled":
            return verdict
        may_use_a_gpu = self._records.device() not in (None, "cpu") or "jax_plugins" in self._records.modules()
        if may_use_a_gpu and self._activity.keeps_the_gpu_busy():
            self._judge.note_sign_of_life()
            self._gpu_is_busy_until = time.monotonic() + _SECONDS_UNTIL_FROZEN
            return None
        return verdict

    def _moment(self, now: float) -> Moment:
        is_busy = self._activity.is_busy(self._records.all) or now < self._gpu_is_busy_until
        living = [record for record in self._records.all if record.pid in self._activity.alive and not record.ended]
        own_places = [self._own_places(record.stacks[0]) for record in living]
        innermost = [places[-1] for places in own_places if places]
        only_waits = bool(innermost) and all(loops.is_in_a_wait_loop(place.file, place.line) for place in innermost)
        # A main thread that idles in such a loop may be leaving the work to others.
        only_waits = only_waits and len(innermost) == len(living) and all(len(each.stacks) == 1 for each in living)
        return Moment(
            seconds=now - self._started,
            counts=self._records.counts(),
            is_busy=is_busy and not only_waits,
            has_new_output=self._has_new_output(),
            preparation=next(filter(None, (record.preparation for record in living)), None),
            is_before_the_failure=any(map(self._is_before_the_failure, own_places)),
        )

    def _main_stack(self, record: Record) -> Stack:
        """Native code that holds the interpreter's lock keeps the observer silent, so its last stack may be old.

        Asking for a new one takes a signal, which could wake the program, and so is left until it has been judged.
        """
        if time.time() - record.time >= _SECONDS_UNTIL_FROZEN and self._activity.ask_for_stacks(record):
            time.sleep(_MOMENT_SECONDS)
            return self._records.dumped_stack(record) or record.stacks[0]
        return record.stacks[0]

    def _has_new_output(self) -> bool:
        """A line that was printed before, such as "waiting for the server", is no sign of progress."""
        tail = bytes(self._output[-_RECENT_BYTES:])
        if tail == self._output_seen:
            return False
        self._output_seen, lines = tail, re.split(rb"[\r\n]+", tail)
        if len(tail) == _RECENT_BYTES and len(lines) > 1:
            del lines[0]  # it is only the end of a line
        is_new = not set(filter(None, lines)) <= self._lines_seen
        if len(self._lines_seen) > _MOST_LINES_REMEMBERED:
            self._lines_seen.clear()
        self._lines_seen.update(lines)
        return is_new

    def _own_places(self, stack: Stack) -> Stack:
        """Keep the frames in the user's own files, with paths by which we can read them."""
        return self._located([place for place in stack if not _LIBRARY_FILE.search(place.file)])

    def _located(self, stack: Stack) -> Stack:
        located = []
        for file, line, function in stack:
            if not file.startswith("<"):
                file = os.path.abspath(os.path.join(self._command.folder, self._layer.as_the_user_knows(file)))
            located.append(Place(file, line, function))
        return located

    def _is_before_the_failure(self, places: Stack) -> bool:
        earlier = self._command.earlier_failure
        raised = earlier.failure.exception if earlier and earlier.failure else None
        frames = [frame for frame in raised.frames if frame.origin == "user"] if raised else []
        for frame, place in zip(frames, places, strict=False):
            if (os.path.basename(frame.file), frame.function) != (os.path.basename(place.file), place.function):
                return False
            if place.line != frame.line:
                return place.line < frame.line and not loops.share_a_loop(place.file, place.line, frame.line)
        return False

    def _observation(self, verdict: Verdict | None, status: int | None) -> Observation:
        records = self._records
        if status is not None:
            records.refresh()
        # After the command's end, those that did not end by themselves were cut off where they stood.
        standing = [each for each in records.all if not each.ended and (status or each.pid in self._activity.alive)]
        death = self._death()
        return Observation(
            verdict=verdict,
            status=status,
            output=self._text(),
            death=death and death._replace(traceback=self._layer.as_the_user_knows(death.traceback)),
            seconds=time.monotonic() - self._started,
            working_seconds=self._judge.working_seconds,
            still_seconds=self._judge.still_seconds,
            counts=records.counts(),
            steps_per_second=records.steps_per_second(),
            device=records.device(),
            modules=records.modules(),
            missed_imports=records.missed_imports(),
            prefixes={os.path.realpath(self._layer.as_the_user_knows(record.prefix)) for record in records.all},
            stacks=[self._located(self._main_stack(record)) for record in standing if record.stacks[0]],
        )

    def _text(self) -> str:
        return self._layer.as_the_user_knows(bytes(self._output).decode(errors="replace"))

    def _stop(self) -> None:
        assert self._warden.stdin
        with contextlib.suppress(OSError):
            self._warden.stdin.write(b"\n")
            self._warden.stdin.flush()
        self._warden.wait()
        with contextlib.suppress(OSError):
            self._warden.stdin.close()
        self._reader.join(2)


def _runs_a_script_of_the_users(record: Record) -> bool:
    script = record.program[0] if record.program else ""
    is_a_worker = record.forked or "multiprocessing.spawn" in record.modules
    return script.endswith(".py") and not is_a_worker and not _LIBRARY_FILE.search(script)
