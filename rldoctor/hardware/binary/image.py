"""What the loader models need of a compiled file, whatever its format."""

import mmap
from abc import ABC, abstractmethod


class MalformedError(Exception):
    """The file is not what its name claims, or it is cut short."""


def mapped(path: str) -> mmap.mmap:
    try:
        with open(path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except ValueError as error:
        raise MalformedError("it is empty") from error


class Image(ABC):
    path: str
    machine: str
    own_name: str | None  # the soname or export name, which survives renaming
    needed: list[str]

    @abstractmethod
    def mentions(self, symbol: str) -> bool:
        """Tell whether the file imports or exports the symbol."""

    @abstractmethod
    def section(self, name: str) -> tuple[int, int] | None:
        """Return the start and end, in the file, of the section that ELF calls `name`."""

    def holds(self, *texts: bytes) -> list[bool]:
        """Tell for each text whether it stands among the file's constants."""
        with mapped(self.path) as data:
            start, end = self.section(".rodata") or (0, 0)
            return [data.find(text, start, end) >= 0 for text in texts]
