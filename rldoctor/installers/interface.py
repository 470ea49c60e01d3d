"""What every installer offers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from rldoctor.base.system import processes
from rldoctor.base.text.secrets import without_secrets

Say = Callable[[str], None]


class InstallerError(Exception):
    """An installer could not do its job. The message says why, and holds no secret."""


class Installer(ABC):
    """One job for one program. With nothing to do, it has no commands."""

    @abstractmethod
    def commands(self) -> list[list[str]]:
        """Give the commands that a person would type, complete with any index."""

    @abstractmethod
    def run(self, say: Say) -> None:
        """Do the job without asking anything, or raise InstallerError."""

    def lines(self, *, windows: bool = False) -> list[str]:
        """Give the commands quoted for a shell, and without any password."""
        lines = []
        for command in self.commands():
            words = [without_secrets(word) for word in command]
            lines.append(processes.shell_line(words, windows=windows))
        return lines


def run_command(command: list[str], *, folder: str | None = None, variables: Mapping[str, str] | None = None) -> None:
    done = processes.run(command, timeout=None, env={**os.environ, **(variables or {})}, cwd=folder)
    if not done.ok:
        raise InstallerError(f"{os.path.basename(command[0])} {done.ending}: {last_words(done.stderr or done.stdout)}")


def last_words(output: str) -> str:
    """Give the end of a program's output, on one line.

    Secrets are removed first, since one that is cut in half would not be recognised.
    """
    return " ".join(without_secrets(output).split())[-500:]
