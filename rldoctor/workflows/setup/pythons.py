"""Which Pythons suit a project, and where to get one."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

from filelock import FileLock

from rldoctor.base.system import processes
from rldoctor.base.system.debug import debug
from rldoctor.base.system.folders import state_folder
from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.installers.conda import find_conda
from rldoctor.installers.uv import UvError, run_uv
from rldoctor.matrices.lookup import numbers
from rldoctor.model.failure import Failure
from rldoctor.model.project import Need, Project
from rldoctor.model.pythons import every_python, released
from rldoctor.model.requirements import allows, public
from rldoctor.readers.failures.python_version import wanted_python
from rldoctor.readers.interpreter import find_python

_UNTIL_IN_COMMON_USE = timedelta(days=2 * 365)
_STILL_IN_USE = timedelta(days=5 * 365)
_DOWNLOAD_SECONDS = 600


@dataclass(frozen=True)
class Python:
    minor: str  # such as 3.8
    executable: str


def suitable_pythons(project: Project, needs: list[Need], day: date | None, machine: Machine) -> list[str]:
    """Best first: one that has wheels of the pins, then the one that the project mentions, then those of its day."""
    day, minors = day or date.today(), every_python()
    usual = max(
        (minor for minor in minors if released(minor) + _UNTIL_IN_COMMON_USE <= day), key=numbers, default="3.6"
    )
    limits = [project.python, *(f"<{each.removed_in}" for each in project.ceilings if each.package == "python")]
    for limit in limits:
        minors = [minor for minor in minors if any(allows(limit, f"{minor}.{n}") for n in range(30))] or minors

    def badness(minor: str) -> tuple[int, bool, int, int]:
        is_mentioned = minor == project.python_mentioned and day < released(minor) + _STILL_IN_USE
        distance = numbers(minor)[1] - numbers(usual)[1]
        return sum(_lacks_wheel(need, minor, machine) for need in needs), not is_mentioned, abs(distance), distance

    return sorted(minors, key=badness)


def better_pythons(failure: Failure, current: str, allowed: list[str]) -> list[str]:
    """The Pythons to try next, nearest first, if the failure points at the version of Python itself."""
    wanted, ordered = wanted_python(failure), sorted(allowed, key=numbers)
    if wanted == "newer":
        return [minor for minor in ordered if numbers(minor) > numbers(current)]
    return [minor for minor in reversed(ordered) if wanted and numbers(minor) < numbers(current)]


def _lacks_wheel(need: Need, minor: str, machine: Machine) -> bool:
    if need.marker or not need.specifier:
        return False
    matching = [row for row in releases.releases(need.name) if allows(public(need.specifier), row.version)]
    with_wheels = [row._replace(linux=tuple(tag for tag in row.linux if tag != "source")) for row in matching]
    return bool(matching) and not any(releases.installable(row, machine.interpreter(minor)) for row in with_wheels)


@cache
def installed(minor: str) -> Python | None:
    """pyenv's are looked for first, because its shims hide all but the selected one from uv."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = sorted(pyenv.glob(f"versions/{minor}.*/bin/python"), key=lambda path: numbers(path.parts[-3]))
    if found:
        return Python(minor, str(found[-1]))
    if (_conda_prefix(minor) / ".complete").exists():
        return Python(minor, find_python(str(_conda_prefix(minor))))
    return _found_by_uv(minor)


def _found_by_uv(minor: str) -> Python | None:
    try:
        return Python(minor, run_uv(["python", "find", "--system", "--no-project", f"cpython@{minor}"]).strip())
    except UvError:
        return None


class Pythons:
    """Gets each Python when it is first needed, since that may be a download."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._got: dict[str, Python | None] = {}

    def each(self, minors: list[str]) -> Iterator[Python]:
        for minor in minors:
            if minor not in self._got:
                self._got[minor] = installed(minor) or self._from_uv(minor) or self._from_conda_forge(minor)
            if python := self._got[minor]:
                yield python

    def _from_uv(self, minor: str) -> Python | None:
        self._say(f"Python {minor} is not installed; asking uv for it")
        try:
            run_uv(["python", "install", "--no-bin", "--no-registry", f"cpython@{minor}"], timeout=_DOWNLOAD_SECONDS)
        except UvError as error:
            debug(f"uv has no Python {minor}: {error.reason}")
            return None
        return _found_by_uv(minor)

    def _from_conda_forge(self, minor: str) -> Python | None:
        if not (conda := find_conda()):
            return None
        self._say(f"asking conda-forge for Python {minor}")
        prefix = _conda_prefix(minor)
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not (prefix / ".complete").exists():
                shutil.rmtree(prefix, ignore_errors=True)
                channel = ["--override-channels", "--channel", "conda-forge"]
                command = [conda, "create", "--yes", "--quiet", "--prefix", str(prefix), *channel, f"python={minor}"]
                done = processes.run(command, timeout=_DOWNLOAD_SECONDS)
                if not done.ok:
                    debug(f"conda-forge has no Python {minor}: {done.stderr[-500:]}")
                    return None
                (prefix / ".complete").touch()
        return Python(minor, find_python(str(prefix)))


def _conda_prefix(minor: str) -> Path:
    """Not in the cache, since the environments that are made from it would break if it were cleared."""
    return state_folder() / "pythons" / minor
