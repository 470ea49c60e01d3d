"""When a project was last really worked on, by its git history."""

import os
import re
import shutil
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from rldoctor.base.system import processes

_MOST_COMMITS = 60
_SECONDS = 10
_LINES_OF_REAL_WORK = 20  # a smaller late commit is seldom tried against the libraries of its day


def last_worked_on(folder: Path, dependency_files: Sequence[str]) -> str | None:
    """Returns the day of the last change to the dependency files, or of the last sizeable one to the code if later."""
    if not shutil.which("git"):
        return None
    code_commits = _commits(folder, ["*.py", ":(exclude)setup.py"])
    days = [day for day, lines in code_commits if lines >= _LINES_OF_REAL_WORK]
    if not days:
        days = [day for day, _ in code_commits]
    if dependency_files:
        days += [day for day, _ in _commits(folder, dependency_files)]
    return max(days, default=None)


def day_of_last_commit(folder: Path) -> date | None:
    day = _git(folder, ["log", "-1", "--no-show-signature", "--date=short", "--format=%cd"]).strip()
    return date.fromisoformat(day) if day else None


def is_shallow(folder: Path) -> bool:
    """Tells whether it is a shallow clone, in which every file seems to be as new as the last commit."""
    return _git(folder, ["rev-parse", "--is-shallow-repository"]).strip() == "true"


def _commits(folder: Path, paths: Sequence[str]) -> list[tuple[str, int]]:
    """Returns the day of each commit, and the number of lines that it added."""
    arguments = ["log", f"--max-count={_MOST_COMMITS}", "--no-merges", "--no-show-signature", "--no-renames"]
    arguments += ["--no-ext-diff", "--no-textconv", "--shortstat", "--date=short", "--format=%x00%cd %an"]
    log = _git(folder, [*arguments, "--", *paths])
    commits = []
    for entry in log.split("\0")[1:]:
        if "[bot]" in entry:  # a bot's commits show nothing about the code
            continue
        day = entry[: len("YYYY-MM-DD")]
        added = sum(int(count) for count in re.findall(r"(\d+) insertion", entry))
        commits.append((day, added))
    return commits


def _git(folder: Path, arguments: list[str]) -> str:
    """Runs git in the folder, and returns its output.

    A repository's settings can name programs to run, and a partial clone fetches what it lacks. Both are off.
    """
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
    command = ["git", "-C", str(folder), "--no-pager", "-c", "core.fsmonitor=false", *arguments]
    return processes.run(command, timeout=_SECONDS, env=env).stdout
