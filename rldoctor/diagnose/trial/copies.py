"""The second way to isolate a trial, where nothing can be mounted.

The command runs in a copy of the project, within a shadow of the file system (see probes/observer/shadow.py). The
observer diverts what Python code writes elsewhere into that shadow, and Landlock denies all other writes.
"""

import contextlib
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from rldoctor.base.system.folders import is_within, names_in
from rldoctor.diagnose.trial import kernel
from rldoctor.diagnose.trial.layers import Layer
from rldoctor.diagnose.trial.warden import Orders

_DEVICES = ["/dev", "/proc", "/sys"]  # CUDA writes to the first two
_NOT_THE_PROJECT = (".git", "node_modules", "__pycache__")
_LARGEST_COPY, _MOST_BYTES_COPIED = 32 << 20, 256 << 20
# Beyond so many, a folder stays a placeholder. On Windows, native code can't read through one.
_MOST_ENTRIES = 100_000 if sys.platform == "win32" else 4_000
_MOST_ENTRIES_ELSEWHERE = 500


def has_landlock() -> bool:
    """Its first version forbids moving a file to another folder, even within the trial's own."""
    return kernel.landlock_version() >= 2


class CopyLayer(Layer):
    def __init__(self, folder: Path) -> None:
        self._began = time.time()
        super().__init__(folder)
        self.name = "a copy and Landlock" if has_landlock() else "a copy"

    def place_for(self, path: str) -> str:
        self.tree.open_up(os.path.dirname(path))
        os.makedirs(self.tree.of(os.path.dirname(path)), exist_ok=True)
        return self.tree.of(path)

    def prepare(self, orders: Orders, site: str, bytecode: str) -> dict[str, object]:
        project, temporary = os.path.realpath(orders.folder), self.folder / "t"  # short, as Ray's sockets go there
        temporary.mkdir()
        self._copy(project, _MOST_ENTRIES)
        orders.folder = self.tree.of(project)
        orders.variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))
        if sys.platform != "win32":
            orders.variables["PWD"] = orders.folder
            orders.words[1:] = [self._with_output_folder_copied(word, project) for word in orders.words[1:]]
            self._move_home(orders.variables)
        if has_landlock():
            orders.writable = [str(self.folder), bytecode, *_DEVICES]
        writable = [str(self.records), str(temporary), bytecode, *_DEVICES]
        shared_memory = [f"/dev/shm/{name}" for name in names_in("/dev/shm")]
        return {"shadow": self.tree.root, "writable": writable, "except": shared_memory, "project": project}

    def as_the_user_knows(self, text: str) -> str:
        if sys.platform != "win32":
            return text.replace(self.tree.root + "/", "/")
        for drive in names_in(self.tree.root):
            text = text.replace(os.path.join(self.tree.root, drive), f"{drive}:")
        return text

    def _copy(self, top: str, most_entries: int) -> None:
        """Copy small files, nearest first. Large ones and crowded folders stay placeholders, so data costs nothing."""
        pending, entries_left, bytes_left = deque([top]), most_entries, _MOST_BYTES_COPIED
        while pending:
            folder = pending.popleft()
            with contextlib.suppress(OSError):
                entries = list(os.scandir(folder))
                if len(entries) > entries_left and folder != top:
                    continue
                entries_left -= len(entries)
                self.tree.open_up(folder)
                for entry in entries[:most_entries]:
                    if entry.is_dir(follow_symlinks=False) and self._belongs_to_the_project(entry):
                        pending.append(entry.path)
                    elif entry.is_file(follow_symlinks=False):
                        bytes_left -= self._copy_file(entry, bytes_left)
                    elif entry.is_symlink() and sys.platform != "win32":
                        self._copy_link(entry.path)

    def _copy_link(self, path: str) -> None:
        """A relative link, such as latest -> runs/1, must lead to the copy of what it names."""
        target = os.readlink(path)
        if not os.path.isabs(target) and self.tree.is_placeholder(path):
            os.unlink(self.tree.of(path))
            os.symlink(target, self.tree.of(path))

    def _belongs_to_the_project(self, folder: "os.DirEntry[str]") -> bool:
        marks = (os.path.join(folder.path, name) for name in ("pyvenv.cfg", "conda-meta"))
        is_ours = is_within(str(self.folder), folder.path)
        return folder.name not in _NOT_THE_PROJECT and not is_ours and not any(map(os.path.exists, marks))

    def _copy_file(self, file: "os.DirEntry[str]", bytes_left: int) -> int:
        """Give the bytes that it took."""
        try:
            size = file.stat().st_size
            if size <= min(_LARGEST_COPY, bytes_left):
                self.tree.copy_in(file.path)
                return size
            if sys.platform == "win32":
                self._link_or_copy(file.path)
        except OSError:
            pass  # the program can't read it either
        return 0

    def _link_or_copy(self, path: str) -> None:
        """Native code would find a placeholder empty. The observer breaks the link before Python code writes to it."""
        os.unlink(self.tree.of(path))
        try:
            os.link(path, self.tree.of(path))
        except OSError:
            self.tree.copy_in(path)

    def _with_output_folder_copied(self, word: str, project: str) -> str:
        """A folder that the command names in full is handed over in the shadow, where native code may write too."""
        flag, equals, path = word.rpartition("=")
        if not os.path.isabs(path) or any(is_within(path, device) for device in _DEVICES):
            return word
        path = os.path.realpath(path)
        in_the_shadow = f"{flag}{equals}{self.tree.of(path)}"
        if is_within(path, project):
            return word if os.path.isfile(path) and self.tree.is_untouched(path) else in_the_shadow
        folder = path if os.path.lexists(path) else os.path.dirname(path)
        is_small_folder = os.path.isdir(folder) and len(names_in(folder)) <= _MOST_ENTRIES_ELSEWHERE
        if not is_small_folder or not os.access(folder, os.W_OK) or folder == "/":
            return word
        if folder == path:
            self._copy(folder, _MOST_ENTRIES_ELSEWHERE)
        else:
            self.tree.open_up(folder)
        return in_the_shadow

    def _move_home(self, variables: dict[str, str]) -> None:
        """The driver and the compilers keep their caches there, and are native code."""
        home = os.path.realpath(variables.get("HOME") or os.path.expanduser("~"))
        caches = os.path.realpath(variables.get("XDG_CACHE_HOME") or os.path.join(home, ".cache"))
        self.tree.open_up(home)
        self.tree.open_up(caches)
        variables["HOME"] = self.tree.of(home)
        if variables.get("XDG_CACHE_HOME"):
            variables["XDG_CACHE_HOME"] = self.tree.of(caches)

    def _entries(self, folder: str) -> Iterator[tuple[str, bool]]:
        """Leave placeholders out, and add what was removed."""
        present = set()
        for path, is_folder in super()._entries(folder):
            present.add(os.path.basename(path))
            if not self.tree.is_placeholder(self.tree.original_of(path)):
                yield path, is_folder
        if sys.platform == "win32" and folder == self.tree.root:
            return
        original = self.tree.original_of(folder)
        for name in set(names_in(original)) - present:
            with contextlib.suppress(OSError):
                # One that another program has made meanwhile is not in the shadow either.
                if os.lstat(os.path.join(original, name)).st_ctime < self._began:
                    yield os.path.join(folder, name), False
