"""Child processes with a time limit, which leave nothing behind."""

import contextlib
import math
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, TypeVar

from rldoctor.base.system.debug import debug

Item = TypeVar("Item")
Result = TypeVar("Result")
_OUTPUT_LIMIT = 32 << 20
_running: set["subprocess.Popen[bytes]"] = set()
_deadlines: list[float] = []
_interrupted = threading.Event()


@dataclass(frozen=True)
class Finished:
    status: int | None  # None if it ran out of time
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def ending(self) -> str:
        if self.status is None:
            return "did not finish in time"
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-self.status).name}"
        return f"exited with status {self.status:#x}" if self.status > 255 else f"exited with status {self.status}"


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Within this block, `run` gives no child more time than is left of these seconds."""
    _deadlines.append(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadlines.pop()


def time_left() -> float:
    return min(_deadlines, default=math.inf) - time.monotonic()


def start(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """A child in a process group of its own, so that `kill` reaches all that it starts."""
    debug(f"running {shell_line(command)[:2000]}")
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    process: subprocess.Popen[bytes] = subprocess.Popen(command, start_new_session=sys.platform != "win32", **options)
    _running.add(process)
    return process


def kill(process: "subprocess.Popen[bytes]") -> None:
    _running.discard(process)
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        import psutil

        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver outlives even SIGKILL
        process.wait(1)


def were_interrupted() -> bool:
    """Say whether all children were killed at once, so that their endings say nothing about their work."""
    return _interrupted.is_set()


def kill_all() -> None:
    _interrupted.set()
    for process in list(_running):
        kill(process)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item], workers: int) -> list[Result]:
    """Work on threads that run children. If the wait is interrupted, the children end and no more are started."""
    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(workers) as pool:
        futures = [pool.submit(work, item) for item in items]
        try:
            return [future.result() for future in futures]
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            while wait([future for future in futures if not future.cancelled()], timeout=0.02).not_done:
                kill_all()
            raise


def run(
    command: Sequence[str], *, timeout: float | None, env: Mapping[str, str] | None = None, cwd: str | None = None
) -> Finished:
    """Run to the end or the time limit, and keep what was printed either way."""
    if _deadlines:
        timeout = max(min(time_left(), math.inf if timeout is None else timeout), 0)
    try:
        process = start(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env, cwd=cwd
        )
    except OSError as error:
        return Finished(127, "", f"{command[0]}: {error.strerror or error}")
    out, err = bytearray(), bytearray()
    readers = [
        threading.Thread(target=drain, args=pair, daemon=True)
        for pair in ((process.stdout, out), (process.stderr, err))
    ]
    for reader in readers:
        reader.start()
    try:
        readers[0].join(timeout)  # wakes at once when the child exits, where a timed wait would poll
        status: int | None = process.wait(0 if readers[0].is_alive() else timeout)
    except subprocess.TimeoutExpired:
        status = None
    finally:
        kill(process)
    for reader in readers:
        reader.join(1)
    return Finished(status, out.decode(errors="replace"), err.decode(errors="replace"))


def drain(stream: IO[bytes], kept: bytearray, limit: int = _OUTPUT_LIMIT) -> None:
    """Read a stream to its end, and keep the last `limit` bytes."""
    with stream:
        while chunk := os.read(stream.fileno(), 1 << 16):
            kept += chunk
            del kept[:-limit]


def shell_line(command: Sequence[str], *, windows: bool = False) -> str:
    """A command as it would be typed, with every word quoted that needs it."""
    if not windows:
        return shlex.join(command)
    plain = set("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/\\=+")
    return " ".join(word if word and set(word) <= plain else '"' + word.replace('"', "") + '"' for word in command)
