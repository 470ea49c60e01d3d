"""Reading the line that --run gives."""

import os
import re
import shlex
import shutil
import sys

from rldoctor.base.errors import UsageError
from rldoctor.base.text.quantities import parse_duration
from rldoctor.base.text.secrets import remember_secrets_in
from rldoctor.model.failure import Command

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_ACTS_UNQUOTED = re.compile(r"[|&;<>()$`*?\[{\n]|(?:^|[\s=:])~|(?:^|\s)#")
_ACTS_IN_DOUBLE_QUOTES = re.compile(r"[$`]")
_ACTS_ON_WINDOWS = re.compile(r"[|&<>]|(?:^|\s)~")
_VARIABLE_ON_WINDOWS = re.compile(r"%\w+%|\$env:\w+", re.IGNORECASE)


def parse_command(line: str | None, run_for: str = "60s", folder: str = ".") -> Command | None:
    """A line of plain words is run directly. One that needs a shell is given to a shell, so that it means the same."""
    if line is None:
        return None
    try:
        words = tuple(shlex.split(line.replace("\\", "\\\\") if sys.platform == "win32" else line))
    except ValueError as error:
        raise UsageError(f"--run {line!r} cannot be split into words: {str(error).lower()}") from error
    if all(map(ASSIGNMENT.fullmatch, words)):
        raise UsageError('--run needs a command, such as "python train.py"')
    remember_secrets_in(words)
    seconds = parse_duration(run_for, "--run-for")
    if sys.platform == "win32":
        _refuse_what_shells_read_differently(line)
    elif _needs_a_shell(line):
        return Command((_shell(), "-c", line), seconds, folder, written_words=words)
    return Command(words, seconds, folder)


def _needs_a_shell(line: str) -> bool:
    for quoted in _QUOTED.findall(line):
        if quoted.startswith('"') and _ACTS_IN_DOUBLE_QUOTES.search(quoted):
            return True
    return bool(_ACTS_UNQUOTED.search(_QUOTED.sub("text", line)))


def _shell() -> str:
    """Take the user's own shell if it is one of those whose quoting we have just read the line by."""
    own = os.path.basename(os.environ.get("SHELL", ""))
    for name in (own, "bash"):
        if name in ("bash", "zsh", "ksh") and shutil.which(name):
            return name
    return "sh"


def _refuse_what_shells_read_differently(line: str) -> None:
    """Nothing tells us whether the line was written for cmd or for PowerShell."""
    found = _ACTS_ON_WINDOWS.search(re.sub(r'"[^"]*"', "text", line)) or _VARIABLE_ON_WINDOWS.search(line)
    if found:
        raise UsageError(
            f"--run uses no shell on Windows, so {found[0].strip()} would stay as it is; write it out, or put the line "
            "in a .bat file and run that"
        )
