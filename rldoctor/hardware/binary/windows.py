"""The search order of Windows' loader, as Python sets it up."""

import os
from collections.abc import Iterator, Mapping, Sequence

from rldoctor.hardware.binary.image import Image
from rldoctor.hardware.binary.loader import Found, SearchOrder
from rldoctor.hardware.binary.pe import Pe


class WindowsOrder(SearchOrder):
    skips_other_machines = False

    def __init__(
        self, executable: str, variables: Mapping[str, str], *, imports_use_path: bool, added: list[str]
    ) -> None:
        """From Python 3.8, an extension's imports are not looked for on PATH; only in the `added` folders.

        A library that code asks for by name is still looked for there.
        """
        super().__init__(executable)
        root = variables.get("SYSTEMROOT", r"C:\Windows")
        self._system = os.path.join(root, "SysWOW64" if self.machine == "x86" else "System32")
        self._root = root
        self._imports_use_path = imports_use_path
        self._added = added
        self._path = [entry.strip('"') for entry in variables.get("PATH", "").split(os.pathsep) if entry]

    def parse(self, path: str) -> Image:
        return Pe(path)

    def key(self, name: str) -> str:
        return name.lower()

    def is_given(self, name: str) -> bool:
        """Tell whether it is an API set or one of the system's own libraries, whose needs are Windows' affair."""
        lowered = name.lower()
        if lowered.startswith(("api-ms-", "ext-ms-")):
            return True
        if lowered.startswith(("cu", "nv", "zlib")):
            return False
        return os.path.isfile(os.path.join(self._system, name))

    def candidates(self, name: str, chain: Sequence[Image], *, by_name: bool) -> Iterator[Found]:
        for folder, via in self._folders(chain, by_name):
            yield Found(os.path.join(folder, name), via)

    def folders(self, chain: Sequence[Image]) -> list[str]:
        return [folder for folder, _ in self._folders(chain, by_name=True)]

    def _folders(self, chain: Sequence[Image], by_name: bool) -> Iterator[tuple[str, str]]:
        if not by_name:
            for image in chain:
                yield os.path.dirname(image.path), "its own folder"
        yield os.path.dirname(self.executable), "Python's folder"
        for folder in self._added:
            yield folder, "the environment"
        yield self._system, "the system"
        if by_name or self._imports_use_path or not any(image.path.endswith(".pyd") for image in chain):
            yield self._root, "the system"
            yield os.getcwd(), "the working folder"
            for folder in self._path:
                yield folder, "PATH"
