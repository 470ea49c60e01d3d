"""The system's and conda's packages in a scratch environment. Each set of them is fetched once."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from rldoctor.installers import unpacking
from rldoctor.installers.conda import Conda, find_conda
from rldoctor.installers.interface import InstallerError
from rldoctor.model.findings import Remedy
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.search.errors import RefusedError

Result = TypeVar("Result")


def is_native(remedy: Remedy) -> bool:
    """Return whether it takes more than Python's installers: the system's, conda, or a change to Windows' DLL path."""
    return bool(remedy.system or remedy.conda or remedy.expose)


def can_be_tried(remedy: Remedy, snapshot: Snapshot) -> bool:
    """Return whether a trial can have this remedy on this machine. If not, it can be tried only by making it."""
    if remedy.system and not unpacking.can_unpack_system_packages(snapshot):
        return False
    if remedy.conda and not find_conda():
        return False
    return not remedy.expose


@dataclass(frozen=True)
class CondaChange:
    """What conda would do to the environment. Paths are relative to its prefix."""

    incoming: dict[str, str]  # the unpacked file for each path
    outgoing: list[str]


class NativePackages:
    """Raises RefusedError for packages that can't be had."""

    def __init__(self, original: Snapshot, folder: Path) -> None:
        self._original = original
        self._folder = folder
        self._roots: dict[tuple[str, ...], Path] = {}
        self._changes: dict[tuple[str, ...], CondaChange] = {}
        self._count = 0

    def system_root(self, packages: tuple[str, ...]) -> Path:
        if packages not in self._roots:
            self._roots[packages] = self._unpack(lambda folder: unpacking.unpack_system_packages(packages, folder))
        return self._roots[packages]

    def conda_change(self, specs: tuple[str, ...]) -> CondaChange:
        if specs not in self._changes:
            self._changes[specs] = self._unpack(lambda folder: self._unpack_conda(specs, folder))
        return self._changes[specs]

    def _unpack(self, into: Callable[[Path], Result]) -> Result:
        self._count += 1
        try:
            return into(self._folder / f"native{self._count}")
        except InstallerError as error:
            raise RefusedError(str(error)) from error

    def _unpack_conda(self, specs: tuple[str, ...], folder: Path) -> CondaChange:
        interpreter = self._original.interpreter
        outgoing = []
        for name in unpacking.unpack_conda_packages(Conda(self._original, specs, find_conda()), folder):
            outgoing += unpacking.files_of_conda_package(interpreter.prefix, name)
        site = os.path.relpath(interpreter.site[0], interpreter.prefix)
        return CondaChange(unpacking.places_of_conda_files(folder, site), outgoing)
