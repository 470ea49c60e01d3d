"""Sending what Python code writes into the shadow, and letting it read its changes back from there.

This only makes writes succeed. What protects the originals from native code is the system's own means, if it has any.
"""

import _thread
import builtins
import io
import os
import stat
import sys

from .hooks import after_import, looking_like
from .shadow import Shadow

MYPY = False
if MYPY:
    from typing import Any, Callable

# What a function does to a path. The first two only look; the others need the path to be the trial's own first.
READ, READ_LINK, CREATE, REMOVE, MOVE, CHANGE, OVERWRITE = range(7)
_OS_FUNCTIONS = {
    "stat": [("path", READ)],
    "access": [("path", READ)],
    "listdir": [("path", READ)],
    "scandir": [("path", READ)],
    "listxattr": [("path", READ)],
    "getxattr": [("path", READ)],
    "statvfs": [("path", READ)],
    "lstat": [("path", READ_LINK)],
    "readlink": [("path", READ_LINK)],
    "chdir": [("path", CHANGE)],  # native code may write to the working folder
    "chmod": [("path", CHANGE)],
    "chown": [("path", CHANGE)],
    "utime": [("path", CHANGE)],
    "truncate": [("path", CHANGE)],
    "setxattr": [("path", CHANGE)],
    "mkdir": [("path", CREATE)],
    "mkfifo": [("path", CREATE)],
    "unlink": [("path", REMOVE)],
    "remove": [("path", REMOVE)],
    "rmdir": [("path", MOVE)],
    "rename": [("src", MOVE), ("dst", REMOVE)],
    "replace": [("src", MOVE), ("dst", REMOVE)],
    "link": [("src", CHANGE), ("dst", CREATE)],
    "symlink": [("src", None), ("dst", CREATE)],
}  # type: dict[str, list[tuple[str, int | None]]]
_FOLDER_KEYWORDS = {"path": ["dir_fd"], "src": ["src_dir_fd"], "dst": ["dst_dir_fd", "dir_fd"]}
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class _Busy(_thread._local):
    translating = False  # the shadow's own calls must reach the real functions


class Diversion:
    def __init__(self, shadow: Shadow, writable: "list[str]") -> None:
        self._shadow, self._busy = shadow, _Busy()
        self._writable = tuple(folder + os.sep for folder in writable)

    def translated(self, path: "Any", use: int, folder_descriptor: "int | None" = None) -> "Any":
        """Give the path that the real function should be called with."""
        if self._busy.translating or not (isinstance(path, (str, bytes)) or hasattr(path, "__fspath__")):
            return path
        spelled = path if isinstance(path, (str, bytes)) else path.__fspath__()
        self._busy.translating = True
        try:
            text = os.fsdecode(spelled)
            if folder_descriptor is not None:
                text = os.path.join(os.readlink("/proc/self/fd/{}".format(folder_descriptor)), text)
            place = self._place_for(text, use) if text else None
        except (OSError, ValueError):  # the real function raises the error that the program expects
            place = None
        finally:
            self._busy.translating = False
        if place is None:
            return path
        return os.fsencode(place) if isinstance(spelled, bytes) else place

    def _place_for(self, path: str, use: int) -> "str | None":
        """None where the path will do as it is."""
        shadow = self._shadow
        if self._is_left_alone(shadow.original_of(os.path.abspath(path))):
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
        return (original + os.sep).startswith(self._writable) or original.startswith("\\\\.\\")


def _is_special(path: str) -> bool:
    """A device, a pipe or a socket is no file that could be lost."""
    if not os.path.exists(path):
        return False
    mode = os.stat(path).st_mode
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


class _Diverted:
    """A function's stand-in. Like a built-in function, and unlike a Python one, it never becomes a method."""

    def __init__(self, function: "Any", diversion: Diversion, uses_of: "Callable[..., Any]") -> None:
        looking_like(function, self)
        self._function, self._diversion, self._uses_of = function, diversion, uses_of

    def __call__(self, *given: "Any", **keywords: "Any") -> "Any":
        arguments, spelled = list(given), {}
        for position, (name, use) in enumerate(self._uses_of(given, keywords)):
            holder, key = (arguments, position) if position < len(arguments) else (keywords, name)  # type: Any, Any
            if use is None or (holder is keywords and name not in keywords):
                continue
            if use == READ and keywords.get("follow_symlinks") is False:
                use = READ_LINK
            folder = next((keywords[word] for word in _FOLDER_KEYWORDS.get(name, []) if word in keywords), None)
            path = holder[key]
            holder[key] = self._diversion.translated(path, use, folder)
            if holder[key] is not path:
                spelled[holder[key]] = path
        try:
            return self._function(*arguments, **keywords)
        except OSError as error:
            if error.filename in spelled:
                error.filename = os.fsdecode(spelled[error.filename])
            raise

    def __reduce__(self) -> "tuple[Any, ...]":
        return eval, ("__import__({!r}).{}".format(self._home, self._name),)

    def install(self, module: "Any", name: str) -> None:
        self._home, self._name = module.__name__, name
        setattr(module, name, self)


def _uses_of_open(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> "list[tuple[str, int]]":
    mode = str(arguments[1] if arguments[1:] else keywords.get("mode", "r"))
    if "w" in mode:
        return [("file", OVERWRITE)]
    return [("file", CHANGE if set(mode) & set("ax+") else READ)]


def _uses_of_os_open(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> "list[tuple[str, int]]":
    flags = arguments[1] if arguments[1:] else keywords.get("flags", 0)
    if flags & os.O_TRUNC:
        return [("path", OVERWRITE)]
    return [("path", CHANGE if flags & _WRITING_FLAGS else READ)]


def _always(uses: "Any") -> "Callable[..., Any]":
    return lambda arguments, keywords: uses


def divert_into(root: str, writable: "list[str]", project: str) -> None:
    """`writable` are the folders that are used as they are: devices, and the trial's own."""
    diversion = Diversion(Shadow(root), writable)
    for name, uses in _OS_FUNCTIONS.items():
        if hasattr(os, name):
            original = getattr(os, name)
            _Diverted(original, diversion, _always(uses)).install(os, name)
            if original in os.supports_follow_symlinks:
                os.supports_follow_symlinks.add(getattr(os, name))
    _Diverted(os.open, diversion, _uses_of_os_open).install(os, "open")
    opening = _Diverted(builtins.open, diversion, _uses_of_open)
    opening.install(builtins, "open")
    opening.install(io, "open")
    if os.name == "nt":  # there these ask the system directly, and do not go through os.stat
        for name in ("exists", "lexists", "isdir", "isfile"):
            _Diverted(getattr(os.path, name), diversion, _always([("path", READ)])).install(os.path, name)
        _import_from_originals(Shadow(root), project)

    def divert_native(module_name: str, name: str, uses: "Any") -> None:
        after_import(
            module_name, lambda module: _Diverted(getattr(module, name), diversion, _always(uses)).install(module, name)
        )

    # These hand a path to native code.
    divert_native("torch", "save", [("obj", None), ("f", OVERWRITE)])
    divert_native("_winapi", "CopyFile2", [("existing_file_name", READ), ("new_file_name", OVERWRITE)])
    after_import("sqlite3", lambda sqlite: _divert_databases(sqlite, diversion))


def _import_from_originals(shadow: Shadow, project: str) -> None:
    """Imports read folders by themselves, and after sys.path.append("..") they would find empty placeholders."""
    finder = sys.modules["_frozen_importlib_external"].FileFinder
    initialise, copy = finder.__init__, shadow.of(project) + os.sep

    def initialise_with_original(self: "Any", path: str, *loaders: "Any") -> None:
        absolute = os.path.abspath(path)
        if not (absolute + os.sep).startswith(copy) and shadow.original_of(absolute) != absolute:
            path = shadow.original_of(absolute)
        initialise(self, path, *loaders)

    finder.__init__ = initialise_with_original


def _divert_databases(sqlite: "Any", diversion: Diversion) -> None:
    def uses_of(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> "list[tuple[str, int | None]]":
        is_a_path = arguments and not str(arguments[0]).startswith((":memory:", "file:"))
        return [("database", CHANGE if is_a_path else None)]

    connect = _Diverted(sqlite.connect, diversion, uses_of)
    connect.install(sqlite.dbapi2, "connect")
    connect.install(sqlite, "connect")
