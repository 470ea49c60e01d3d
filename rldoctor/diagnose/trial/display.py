"""A virtual screen for trials. It runs outside them, since a trial may not write its lock file and its socket."""

import contextlib
import os
import select
import subprocess
from collections.abc import Iterator, Sequence

from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes

SCREEN = "-screen 0 1280x1024x24"  # OpenGL needs 24 bits, and older releases of xvfb-run give 8
_START_SECONDS = 20


class NoDisplayError(UsageError):
    pass


@contextlib.contextmanager
def virtual_display() -> Iterator[str]:
    """Yield the value for DISPLAY. Raises NoDisplayError if no server starts."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", *SCREEN.split()]
    server = processes.start(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert server.stdout
    try:
        has_answered = select.select([server.stdout], [], [], _START_SECONDS)[0]
        number = os.read(server.stdout.fileno(), 16).decode().strip() if has_answered else ""
        if not number:
            raise NoDisplayError("Xvfb did not start")
        yield f":{number}"
    finally:
        server.terminate()  # so that it removes its lock file
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(_START_SECONDS)
        processes.kill(server)
        server.stdout.close()


def line_with_display(words: Sequence[str]) -> str:
    """Give the line with which the user runs a command as its trial did."""
    return processes.shell_line(["xvfb-run", "-a", "-s", SCREEN, *words])
