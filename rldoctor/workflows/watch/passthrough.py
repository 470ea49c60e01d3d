"""Standing between a terminal and the user's command without either noticing."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rldoctor.base.errors import UsageError
from rldoctor.workflows.watch.relay import StderrRelay

_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")


@dataclass(frozen=True)
class Ending:
    status: int  # as a shell would give it
    stderr: str  # the end of it


def run_transparently(
    command: Sequence[str],
    variables: Mapping[str, str] | None,
    started: Callable[[int], None],
    *,
    keep_stdout_clear: bool,
) -> Ending:
    """Run the command with our descriptors and signals. `started` is told its process id."""
    together = keep_stdout_clear or _share_a_log()
    with StderrRelay() as relay, _forwarding_signals() as forward_to:
        try:
            # Python's own descriptors are not inheritable, so only those that we were given are passed on.
            process = subprocess.Popen(
                command, stdout=relay.inlet if together else None, stderr=relay.inlet, env=variables, close_fds=False
            )
        except OSError as error:
            raise UsageError(f"cannot run {command[0]}: {error.strerror}") from error
        forward_to(process)
        started(process.pid)
        status = process.wait()
    return Ending(128 - status if status < 0 else status, relay.tail.decode(errors="replace"))


def _share_a_log() -> bool:
    """Say whether standard output and standard error go to the same file, as after `2>&1`.

    The two streams must then take the same way, or their lines would change places.
    """
    try:
        return sys.platform != "win32" and not os.isatty(2) and os.path.sameopenfile(1, 2)
    except OSError:
        return False


@contextlib.contextmanager
def _forwarding_signals() -> Iterator[Callable[["subprocess.Popen[bytes]"], None]]:
    """Yield a function that names the receiver. Signals that come before that are kept for it."""
    receivers: list[subprocess.Popen[bytes]] = []
    early: list[int] = []

    def forward(number: int, _: object) -> None:
        if not receivers:
            early.append(number)
        elif not (signal.Signals(number).name in ("SIGINT", "SIGQUIT") and _terminal_reaches_both()):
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


def _terminal_reaches_both() -> bool:
    """Say whether the terminal's signals reach the command as well as us.

    Ctrl-C goes to the whole foreground group, and a second copy would spoil the command's own clean-up.
    """
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
