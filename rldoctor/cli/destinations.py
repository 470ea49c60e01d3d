"""Every file that a command line asks us to write is checked here, before the command starts."""

import contextlib
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rldoctor.base.errors import UsageError
from rldoctor.base.text.writing import check_destination, is_same_file

_REPLACED = ("--output", "--video")  # a result, which the next run replaces
_SIGNED = ("--script", "--dockerfile", "--lock")  # a file of a kind that people also write and edit
_PROJECTS_OWN = re.compile(
    r"(?i).*\.(py|ipynb|sh|toml|lock|cfg|gin|dockerfile)|(docker|container|pip|make)file"
    r"|(requirements|constraints)\.(txt|in)|environment\.ya?ml"
)
_STANDARD_INPUT = 0
_read_by_the_command: list[Path] = []


@dataclass(frozen=True)
class Given:
    """One value on the command line."""

    flag: str  # empty for an argument
    kind: str  # its placeholder in the help, such as FILE
    value: str


def check_destinations(given: Sequence[Given]) -> None:
    written = [each for each in given if each.flag in (*_REPLACED, *_SIGNED) and each.kind != "DIR"]
    inputs: list[str | int] = [
        _STANDARD_INPUT,
        *(path for each in given if each not in written for path in _paths(each)),
    ]
    flags_by_path: dict[str, str] = {}
    for each in written:
        path = Path(each.value)
        check_destination(path, inputs=inputs, only_ours=each.flag in _SIGNED or is_projects_own(path))
        other = flags_by_path.setdefault(os.path.realpath(path), each.flag)
        if other != each.flag and (os.path.isfile(path) or not os.path.exists(path)):
            raise UsageError(f"{other} and {each.flag} both name {path}; give each its own file")
        if each.flag in _REPLACED and os.path.isfile(path):
            _notice_if_read(path)


def is_projects_own(path: Path) -> bool:
    """Whether its name is one that a project's code or dependencies have, and a report has not."""
    return bool(_PROJECTS_OWN.fullmatch(path.name))


def check_not_read(path: Path) -> None:
    """Some inputs show only during the work, such as a file that a requirements file includes."""
    check_destination(path, inputs=_read_by_the_command)


def _paths(given: Given) -> Iterator[str]:
    """The files that a value may name. A command of the user's may name one in any of its words."""
    if given.flag and given.kind not in ("FILE", "PATH", "CMD"):
        return
    words = [given.value]
    if given.kind == "CMD":
        with contextlib.suppress(ValueError):
            words += shlex.split(given.value, posix=sys.platform != "win32")
    for word in words:
        yield from (word, word.partition("=")[2])


def _notice_if_read(path: Path) -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[1] == "r" and is_same_file(path, arguments[0]):
            _read_by_the_command.append(path)

    if not is_projects_own(path):  # such a file is read to see its signature, which protects it already
        sys.addaudithook(on_event)
