"""Seeing that the user's command gets each signal once. A second copy could break into the saving of a checkpoint."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator

_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
_SECONDS_TO_REACH_A_WHOLE_JOB = 0.2


class _Witness:
    """An idle process beside the command. If a signal ends it, that signal was sent to every process of the job."""

    def __init__(self) -> None:
        self._process = self._start()

    def _start(self) -> "subprocess.Popen[bytes] | None":
        if sys.platform == "win32":
            return None
        command = ["/bin/sh", "-c", "ulimit -c 0; exec cat"]  # it ends when we do, since its input closes
        try:
            return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT)
        except OSError:
            return None

    def saw(self, number: int) -> bool:
        process = self._process
        if process is None:
            return False
        try:
            status = process.wait(_SECONDS_TO_REACH_A_WHOLE_JOB)
        except subprocess.TimeoutExpired:
            return False
        self.close()
        self._process = self._start()
        return status == -number

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


@contextlib.contextmanager
def forwarding_signals() -> Iterator[Callable[["subprocess.Popen[bytes]"], None]]:
    """Yield a function that names the receiver. Signals that come before that are kept for it."""
    receivers: list[subprocess.Popen[bytes]] = []
    early: list[int] = []
    witness = _Witness()

    def forward(number: int, _: object) -> None:
        if not receivers:
            early.append(number)
        elif not _has_reached(receivers[0], number, witness):
            receivers[0].send_signal(number)

    def forward_to(process: "subprocess.Popen[bytes]") -> None:
        receivers.append(process)
        for number in early:
            process.send_signal(signal.SIGTERM if sys.platform == "win32" else number)

    previous = {}
    if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
        for name in _FORWARDED:
            number = getattr(signal, name, None)
            if number is not None and signal.getsignal(number) is not signal.SIG_IGN:
                previous[number] = signal.signal(number, forward)
    try:
        yield forward_to
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        witness.close()


def _has_reached(command: "subprocess.Popen[bytes]", number: int, witness: _Witness) -> bool:
    if witness.saw(number) and _is_in_our_group(command):
        return True
    return signal.Signals(number).name in ("SIGINT", "SIGQUIT") and _terminal_reaches_both()


def _is_in_our_group(command: "subprocess.Popen[bytes]") -> bool:
    """A command that has made a group of its own misses what is sent to ours."""
    try:
        return sys.platform != "win32" and os.getpgid(command.pid) == os.getpgrp()
    except OSError:
        return False


def _terminal_reaches_both() -> bool:
    """Ctrl-C goes to the whole foreground group, however quickly it is pressed again."""
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
