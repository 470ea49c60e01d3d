"""Finding a Python of a given release on this machine, or fetching one."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from rldoctor.base.system import processes
from rldoctor.base.system.debug import debug
from rldoctor.base.system.folders import state_folder
from rldoctor.installers.conda import find_conda
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import UvError
from rldoctor.matrices.lookup import numbers
from rldoctor.readers.interpreter import find_python

_DOWNLOAD_SECONDS = 600


@dataclass(frozen=True)
class Python:
    minor: str  # such as 3.8
    executable: str


@cache
def installed(minor: str) -> Python | None:
    """Find a Python of this minor release on the machine.

    pyenv's are looked for first, because its shims hide all but the selected one from uv.
    """
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    found = [*pyenv.glob(f"versions/{minor}/bin/python"), *pyenv.glob(f"versions/{minor}.*/bin/python")]
    found.sort(key=lambda path: numbers(path.parts[-3]))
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


class PythonSupply:
    """Gets each Python when it is first needed, since that may be a download."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._got: dict[str, Python | None] = {}

    def each(self, minors: list[str]) -> Iterator[Python]:
        for minor in minors:
            if minor not in self._got:
                self._got[minor] = installed(minor) or self._from_uv(minor) or self._from_conda_forge(minor)
            python = self._got[minor]
            if python:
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
        conda = find_conda()
        if not conda:
            return None
        self._say(f"asking conda-forge for Python {minor}")
        prefix = _conda_prefix(minor)
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not (prefix / ".complete").exists():
                shutil.rmtree(prefix, ignore_errors=True)
                channel = ["--override-channels", "--channel", "conda-forge"]
                command = [*conda, "create", "--yes", "--quiet", "--prefix", str(prefix), *channel, f"python={minor}"]
                done = processes.run(command, timeout=_DOWNLOAD_SECONDS)
                if not done.ok:
                    debug(f"conda-forge has no Python {minor}: {done.stderr[-500:]}")
                    return None
                (prefix / ".complete").touch()
        return Python(minor, find_python(str(prefix)))


def _conda_prefix(minor: str) -> Path:
    """Give the folder for a Python from conda-forge.

    It is not in the cache, since the environments that are made from it would break if that were cleared.
    """
    return state_folder() / "pythons" / minor
