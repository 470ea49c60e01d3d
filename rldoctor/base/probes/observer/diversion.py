"""Sending what Python code writes into the shadow, and letting it read its changes back from there.

This only makes writes succeed. What protects the originals from native code is the system's own means, if it has any.
"""

import _thread
import os
import stat
import sys

from . import record
from .shadow import Shadow

if sys.platform != "win32":
    import fcntl

MYPY = False
if MYPY:
    from typing import Any

# What a function does to a path. The first two only look; the others need the path to be the trial's own first.
READ, READ_LINK, CREATE, REMOVE, MOVE, CHANGE, OVERWRITE = range(7)
_SHARED_MEMORY = "/dev/shm/"


class _Busy(_thread._local):
    translating = False  # the shadow's own calls must reach the real functions


class Diversion:
    def __init__(self, shadow: Shadow, writable: "list[str]", exceptions: "list[str]") -> None:
        """`writable` are used as they are: devices, and the trial's own folders. `exceptions` lie within those."""
        self.shadow, self._busy = shadow, _Busy()
        self._writable = tuple(folder + os.sep for folder in writable)
        self._exceptions = tuple(path + os.sep for path in exceptions)

    def translated(self, path: "Any", use: int, folder_descriptor: "int | None" = None) -> "Any":
        """Give the path that the real function should be called with."""
        if self._busy.translating or not (isinstance(path, (str, bytes)) or hasattr(path, "__fspath__")):
            return path
        spelled = path if isinstance(path, (str, bytes)) else path.__fspath__()
        self._busy.translating, turn = True, None
        try:
            text = os.fsdecode(spelled)
            if folder_descriptor is not None:
                text = os.path.join(os.readlink("/proc/self/fd/{}".format(folder_descriptor)), text)
            turn = self._take_turn(only_looks=use in (READ, READ_LINK))
            place = self._place_for(text, use) if text else None
        except (OSError, ValueError):  # the real function raises the error that the program expects
            place = None
        finally:
            self._busy.translating = False
            if turn is not None:
                fcntl.flock(turn, fcntl.LOCK_UN)  # a child that was forked meanwhile holds the descriptor too
                os.close(turn)
        if place is None:
            return path
        return os.fsencode(place) if isinstance(spelled, bytes) else place

    def _take_turn(self, only_looks: bool) -> "int | None":
        """A folder is missing for a moment as it is opened up, so no other process may change or look at it then."""
        if os.name != "posix":
            return None
        turn = os.open(self.shadow.root, os.O_RDONLY)
        fcntl.flock(turn, fcntl.LOCK_SH if only_looks else fcntl.LOCK_EX)
        return turn

    def is_placeholder(self, path: "Any") -> bool:
        """Say whether this path in the shadow only stands for its original."""
        was_translating, self._busy.translating = self._busy.translating, True
        try:
            folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
            place = os.path.join(os.path.realpath(folder), name)
            original = self.shadow.original_of(place)
            return original != place and self.shadow.is_placeholder(original)
        except OSError:
            return False
        finally:
            self._busy.translating = was_translating

    def _place_for(self, path: str, use: int) -> "str | None":
        """None where the path will do as it is."""
        shadow = self.shadow
        spelled_original = shadow.original_of(os.path.abspath(path))
        if self._is_left_alone(spelled_original):
            if spelled_original.startswith(_SHARED_MEMORY) and use not in (READ, READ_LINK):
                # Other programs of the run must see it there, so it is real, and is removed afterwards.
                os.close(record.create("shared-" + spelled_original.split("/")[3]))
            return None
        original = shadow.resolved(path, follow=use in (READ, CHANGE, OVERWRITE))
        if self._is_left_alone(original):
            return original
        is_untouched = shadow.is_untouched(original)
        is_in_shadow = shadow.original_of(os.path.abspath(path)) != os.path.abspath(path)
        if use in (READ, READ_LINK):
            if is_untouched:
                return None if use == READ and is_in_shadow and os.name == "posix" else original
            return None if os.path.abspath(path) == shadow.of(original) else shadow.of(original)
        if is_untouched and use in (CHANGE, OVERWRITE) and _is_special(original):
            return original
        if use in (CREATE, REMOVE) or (use == MOVE and is_untouched and os.path.islink(original)):
            shadow.open_up(os.path.dirname(original))
        else:
            shadow.make_own(original, keep_contents=use != OVERWRITE)
        return None if os.path.abspath(path) == shadow.of(original) else shadow.of(original)

    def _is_left_alone(self, original: str) -> bool:
        if (original + os.sep).startswith(self._exceptions):
            return False
        return (original + os.sep).startswith(self._writable) or original.startswith("\\\\.\\")


def _is_special(path: str) -> bool:
    """A device, a pipe or a socket is no file that could be lost."""
    if not os.path.exists(path):
        return False
    mode = os.stat(path).st_mode
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)
