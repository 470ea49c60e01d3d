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
        self._root, self._imports_use_path, self._added = root, imports_use_path, added
        self._path = [entry.strip('"') for entry in variables.get("PATH", "").split(os.pathsep) if entry]

    def parse(self, path: str) -> Image:
        return Pe(path)

    def key(self, name: str) -> str:
        return name.lower()

    def is_given(self, name: str) -> bool:
        """API sets, and the system's own libraries, whose further needs are Windows' affair."""
        return name.lower().startswith(("api-ms-", "ext-ms-")) or (
            not name.lower().startswith(("cu", "nv", "zlib")) and os.path.isfile(os.path.join(self._system, name))
        )

    def candidates(self, name: str, chain: Sequence[Image], *, by_name: bool) -> Iterator[Found]:
        return (Found(os.path.join(folder, name), via) for folder, via in self._folders(chain, by_name))

    def folders(self, chain: Sequence[Image]) -> list[str]:
        return [folder for folder, _ in self._folders(chain, by_name=True)]

    def _folders(self, chain: Sequence[Image], by_name: bool) -> Iterator[tuple[str, str]]:
        if not by_name:
            yield from ((os.path.dirname(image.path), "its own folder") for image in chain)
        yield os.path.dirname(self.executable), "Python's folder"
        yield from ((folder, "the environment") for folder in self._added)
        yield self._system, "the system"
        if by_name or self._imports_use_path or not any(image.path.endswith(".pyd") for image in chain):
            yield self._root, "the system"
            yield os.getcwd(), "the working folder"
            yield from ((folder, "PATH") for folder in self._path)
