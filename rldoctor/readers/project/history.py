"""When a project was last really worked on, by its git history."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from rldoctor.base.system import processes

_MOST_COMMITS, _SECONDS = 60, 10
_LINES_OF_REAL_WORK = 20  # a smaller late commit is seldom tried against the libraries of its day


def last_worked_on(folder: Path, dependency_files: Sequence[str]) -> str | None:
    """The day of the last change to the dependency files, or of the last sizeable one to the code, if that is later."""
    if not shutil.which("git"):
        return None
    code = _commits(folder, ["*.py", ":(exclude)setup.py"])
    sizeable = [day for day, lines in code if lines >= _LINES_OF_REAL_WORK] or [day for day, _ in code]
    declared = [day for day, _ in _commits(folder, dependency_files)] if dependency_files else []
    return max([*sizeable, *declared], default=None)


def is_shallow(folder: Path) -> bool:
    """In a shallow clone, every file seems to be as new as the last commit."""
    return _git(folder, ["rev-parse", "--is-shallow-repository"]).strip() == "true"


def _commits(folder: Path, paths: Sequence[str]) -> list[tuple[str, int]]:
    """The day of each commit, and the number of lines that it added. A bot's commits show nothing about the code."""
    log = _git(
        folder,
        [
            *("log", f"--max-count={_MOST_COMMITS}", "--no-merges", "--no-show-signature", "--no-renames"),
            *("--no-ext-diff", "--no-textconv", "--shortstat", "--date=short", "--format=%x00%cd %an", "--", *paths),
        ],
    )
    commits = [text for text in log.split("\0")[1:] if "[bot]" not in text]
    return [(text[:10], sum(map(int, re.findall(r"(\d+) insertion", text)))) for text in commits]


def _git(folder: Path, arguments: list[str]) -> str:
    """A repository's settings can name programs to run, and a partial clone fetches what it lacks. Both are off."""
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
    command = ["git", "-C", str(folder), "--no-pager", "-c", "core.fsmonitor=false", *arguments]
    return processes.run(command, timeout=_SECONDS, env=env).stdout
