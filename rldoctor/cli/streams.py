"""Standard output that says so when it is full or closed, whichever library writes to it."""

import io
import os
import sys
from typing import NoReturn

from rldoctor.base.errors import UsageError


class _StandardOutput(io.TextIOWrapper):
    def write(self, text: str) -> int:
        try:
            count = super().write(text)
            super().flush()  # at exit it would be too late to say anything
        except OSError as error:
            self._give_up(error)
        return count

    def _give_up(self, error: OSError) -> NoReturn:
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())  # Python flushes what is left once more as it exits
        raise UsageError(f"cannot write to standard output: {error.strerror}") from error


def prepare_streams() -> None:
    """Characters that a console's code page lacks are spelled out, so that they do not end a report."""
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(errors="backslashreplace")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout = _StandardOutput(sys.stdout.buffer, encoding=sys.stdout.encoding, errors="backslashreplace")
