"""What the two ways of isolating a trial share. Each keeps the changes to /a/b in a tree of its own, as TREE/a/b."""

import contextlib
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from rldoctor.base.probes.observer.shadow import Shadow
from rldoctor.base.system.folders import names_in
from rldoctor.diagnose.trial.warden import Orders


class Layer(ABC):
    """The place where one trial's changes go."""

    name: str

    def __init__(self, folder: Path) -> None:
        self.folder, self.records = folder, folder / "records"
        self.tree = Shadow(str(folder / "changes"))
        self.records.mkdir(parents=True)
        self._scaffolding: set[str] = set()  # paths that we put in the tree ourselves

    @abstractmethod
    def place_for(self, path: str) -> str:
        """Give the place in the tree for this path, with the folders above it made."""

    @abstractmethod
    def prepare(self, orders: Orders, site: str, bytecode: str) -> dict[str, object]:
        """Lay the tree out and complete the orders. Give what the observer must know besides."""

    def as_the_user_knows(self, text: str) -> str:
        """Turn the paths in a program's output into those of the real files."""
        return text

    def changes(self, ignored: list[str]) -> list[str]:
        """List the real paths that the trial would have written or removed."""
        found, pending = [], [self.tree.root]
        while pending:
            folder = pending.pop()
            for path, is_folder in self._entries(folder):
                original = self.tree.original_of(path)
                if original in ignored or os.path.basename(path) == "__pycache__":
                    continue
                if is_folder and (names_in(path) or os.path.isdir(original)):
                    pending.append(path)
                elif original not in self._scaffolding and not _is_unchanged(path, original):
                    found.append(original)
        return sorted(found)

    def _entries(self, folder: str) -> Iterator[tuple[str, bool]]:
        """Give each path in a folder of the tree, and whether it is a folder itself."""
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                yield entry.path, entry.is_dir(follow_symlinks=False)


def _is_unchanged(copy: str, original: str) -> bool:
    try:
        ours, theirs = os.lstat(copy), os.lstat(original)
    except OSError:
        return False
    if stat.S_ISLNK(ours.st_mode) and stat.S_ISLNK(theirs.st_mode):
        return os.readlink(copy) == os.readlink(original)
    return (ours.st_mode, ours.st_size, ours.st_mtime_ns) == (theirs.st_mode, theirs.st_size, theirs.st_mtime_ns)
