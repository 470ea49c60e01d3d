"""Standing between a terminal and the user's command without either noticing."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rldoctor.base.errors import UsageError
from rldoctor.workflows.watch.relay import StderrRelay
from rldoctor.workflows.watch.signals import forwarding_signals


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
    with StderrRelay() as relay, forwarding_signals() as forward_to:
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
