"""The shared memory that a trial leaves on Linux. It would hold the machine's memory until the next boot."""

import contextlib
import ctypes
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import psutil

from rldoctor.base.system.folders import names_in, remove_tree
from rldoctor.base.text.reading import peek

_FOLDER, _IPC_RMID = "/dev/shm", 0


class SharedMemory:
    """Only what is new, and was seen in the trial's hands, is removed. Another job may be making its own meanwhile."""

    def __init__(self, records: Path) -> None:
        self._records = records
        self._names_before, self._segments_before = set(names_in(_FOLDER)), set(_segments())
        self._names: set[str] = set()
        self._pids: set[int] = set()

    def note_users(self, processes: Iterable[psutil.Process]) -> None:
        if sys.platform != "linux":
            return
        new_files = self._new_files()
        for process in processes:
            self._pids.add(process.pid)
            if not new_files:
                continue
            # By inode, since a semaphore is mapped under a temporary name.
            for inode in re.findall(rf" (\d+) +{_FOLDER}/", peek(f"/proc/{process.pid}/maps", 1 << 24)):
                self._names.update(new_files.get(int(inode), []))
            with contextlib.suppress(psutil.Error):
                opened = [file.path for file in process.open_files() if os.path.dirname(file.path) == _FOLDER]
                self._names.update(map(os.path.basename, opened))

    def remove_leftovers(self, *, had_its_own_folder: bool) -> None:
        if sys.platform != "linux":
            return
        for name in names_in(str(self._records)):
            pid, _, created = name.partition(".shared-")
            if created:
                self._names.add(created)
            if re.match(r"\d+-", pid):
                self._pids.add(int(pid.partition("-")[0]))
        for name in set() if had_its_own_folder else self._names - self._names_before:
            path = Path(_FOLDER, name)
            if path.is_dir() and not path.is_symlink():
                remove_tree(path)
            with contextlib.suppress(OSError):
                path.unlink()
        for segment, creator in _segments().items():
            if segment not in self._segments_before and creator in self._pids:
                ctypes.CDLL(None).shmctl(segment, _IPC_RMID, None)

    def _new_files(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for name in set(names_in(_FOLDER)) - self._names_before - self._names:
            with contextlib.suppress(OSError):
                found.setdefault(os.stat(os.path.join(_FOLDER, name)).st_ino, []).append(name)
        return found


def _segments() -> dict[int, int]:
    """Give the creator of each System V segment."""
    rows = [line.split() for line in peek("/proc/sysvipc/shm").splitlines()[1:]]
    return {int(row[1]): int(row[4]) for row in rows}
