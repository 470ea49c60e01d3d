"""The line that hands a failed command over to `rldoctor fix`."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

from rldoctor.base.system.processes import shell_line

_ACTS_IN_DOUBLE_QUOTES = re.compile(r'[$`"\\!]')
_PYTHON = re.compile(r"python[\d.]*(\.exe)?", re.IGNORECASE)


def fix_line(command: Sequence[str]) -> str:
    """Return the `rldoctor fix` line for a command.

    The command is quoted twice: for --run, which splits it into words, and for the shell that it is pasted into.
    """
    windows = sys.platform == "win32"
    inner = shell_line(command, windows=windows)
    if windows:
        quoted = subprocess.list2cmdline([inner])
    elif _ACTS_IN_DOUBLE_QUOTES.search(inner):
        quoted = shlex.quote(inner)
    else:
        quoted = f'"{inner}"'
    folder, program = os.path.split(command[0])
    names_its_python = folder and _PYTHON.fullmatch(program)
    target = f" --python {shell_line([command[0]], windows=windows)}" if names_its_python else ""
    return f"rldoctor fix --run {quoted}{target}"
