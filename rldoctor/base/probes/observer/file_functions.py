"""Replacing the functions that take a path with ones that hand it to the diversion first."""

import builtins
import io
import os
import sys

from .diversion import CHANGE, CREATE, MOVE, OVERWRITE, READ, READ_LINK, REMOVE, Diversion
from .hooks import after_import, looking_like
from .shadow import Shadow

MYPY = False
if MYPY:
    from typing import Any, Callable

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


def divert_into(settings: "dict[str, Any]") -> None:
    diversion = Diversion(Shadow(settings["shadow"]), settings["writable"], settings["except"])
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
        _import_from_originals(diversion.shadow, settings["project"])
    else:
        os.fchmod = looking_like(os.fchmod, _changing_by_path(os.fchmod))
        _import_from_the_shadow(diversion)
        after_import("subprocess", lambda subprocess: _start_in_the_shadow(subprocess, diversion))
        if sys.version_info >= (3, 6):
            scandir = os.scandir  # type: Any
            scandir._function = _answering_for_originals(scandir._function, diversion)

    def divert_native(module_name: str, name: str, uses: "Any") -> None:
        after_import(
            module_name, lambda module: _Diverted(getattr(module, name), diversion, _always(uses)).install(module, name)
        )

    # These hand a path to native code.
    divert_native("torch", "save", [("obj", None), ("f", OVERWRITE)])
    divert_native("torch", "load", [("f", READ)])
    divert_native("_winapi", "CopyFile2", [("existing_file_name", READ), ("new_file_name", OVERWRITE)])
    after_import("sqlite3", lambda sqlite: _divert_databases(sqlite, diversion))


def _changing_by_path(fchmod: "Callable[[int, int], None]") -> "Callable[[int, int], None]":
    """A file that was opened only to be read is the original, and Landlock does not guard its mode."""

    def change_mode(fd: int, mode: int) -> None:
        link = "/proc/self/fd/{}".format(fd)
        if os.path.islink(link) and os.path.exists(os.readlink(link)):
            os.chmod(os.readlink(link), mode)
        else:
            fchmod(fd, mode)

    return change_mode


class _Entry:
    """A placeholder in a folder's listing. It is a link, and must answer as its original would."""

    def __init__(self, entry: "Any") -> None:
        self.name, self.path = entry.name, entry.path
        self._original = os.path.abspath(entry.path)

    def __fspath__(self) -> "Any":
        return self.path

    def stat(self, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._original, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self._original)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._original) and (follow_symlinks or not self.is_symlink())

    def is_file(self, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._original) and (follow_symlinks or not self.is_symlink())


class _Listing:
    def __init__(self, entries: "Any", diversion: Diversion) -> None:
        self._entries, self._diversion, self.close = entries, diversion, entries.close

    def __iter__(self) -> "_Listing":
        return self

    def __next__(self) -> "Any":
        entry = next(self._entries)
        return _Entry(entry) if entry.is_symlink() and self._diversion.is_placeholder(entry.path) else entry

    def __enter__(self) -> "_Listing":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _answering_for_originals(scandir: "Any", diversion: Diversion) -> "Callable[..., Any]":
    return lambda *arguments, **keywords: _Listing(scandir(*arguments, **keywords), diversion)


def _start_in_the_shadow(subprocess: "Any", diversion: Diversion) -> None:
    """Another program finds what this one has just made only under its path in the shadow."""
    initialise = subprocess.Popen.__init__

    def initialise_in_the_shadow(self: "Any", args: "Any", *others: "Any", **keywords: "Any") -> None:
        if keywords.get("cwd"):
            keywords["cwd"] = diversion.translated(keywords["cwd"], CHANGE)
        if isinstance(args, (list, tuple)):
            args = [_where_it_is(word, diversion) for word in args]
        initialise(self, args, *others, **keywords)

    subprocess.Popen.__init__ = looking_like(initialise, initialise_in_the_shadow)


def _import_from_the_shadow(diversion: Diversion) -> None:
    """Imports read folders by themselves, and so would not find one that the trial has made."""

    def find_new_folder(path: str) -> "Any":
        place = _where_it_is(path, diversion)
        if place is path:
            raise ImportError("it is not in the shadow")
        return sys.modules["_frozen_importlib_external"].PathFinder._path_hooks(place)

    sys.path_hooks.append(find_new_folder)


def _where_it_is(word: "Any", diversion: Diversion) -> "Any":
    """Give the shadow's path for an absolute one that the trial has changed. Anything else stays as it is."""
    if not str(word).startswith(os.sep) or not os.path.exists(word):
        return word
    place = diversion.translated(word, READ)
    is_changed = str(place).startswith(diversion.shadow.root) and place is not word
    return place if is_changed else word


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
        database = arguments[0] if arguments else keywords.get("database", "")
        is_a_path = not str(database).startswith((":memory:", "file:"))
        return [("database", CHANGE if is_a_path else None)]

    connect = _Diverted(sqlite.connect, diversion, uses_of)
    connect.install(sqlite.dbapi2, "connect")
    connect.install(sqlite, "connect")
