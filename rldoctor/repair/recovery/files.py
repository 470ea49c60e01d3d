"""Moving files so that a kill at any moment loses none."""

import contextlib
import errno
import glob
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

PARTIAL = ".rldoctor-partial"


class Stamp(NamedTuple):
    """What tells one version of a file from another. A move keeps both."""

    size: int
    modified_ns: int


class Folder(NamedTuple):
    """What a folder loses when it is deleted and made again."""

    path: str
    mode: int
    owner: int
    group: int


def long(path: str) -> str:
    """Spell a path so that Windows takes it beyond 260 characters."""
    if sys.platform != "win32" or path.startswith("\\\\?\\"):
        return path
    path = os.path.abspath(path)
    if path.startswith("\\\\"):  # a network share
        return "\\\\?\\UNC" + path[1:]
    return "\\\\?\\" + path


def canonical(path: str) -> str:
    """Spell a path one way. Python itself gives both `lib` and `Lib` on Windows, and `lib` and `lib64` on Fedora."""
    return os.path.normcase(os.path.realpath(path))


def exists(path: str) -> bool:
    return os.path.lexists(long(path))


def is_folder(path: str) -> bool:
    return os.path.isdir(long(path)) and not os.path.islink(long(path))


def stamp(path: str) -> "Stamp | None":
    """Give the stamp of a file or a link, and None for anything else."""
    if not os.path.islink(long(path)) and not os.path.isfile(long(path)):
        return None
    found = os.lstat(long(path))
    return Stamp(found.st_size, found.st_mtime_ns)


def move(source: str, target: str) -> None:
    """Move a file so that `target` appears whole or not at all.

    No existing file is written into: installers hard-link them to caches.
    """
    source = long(source)
    target = long(target)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(source, target)
    if os.path.lexists(source):  # after a copy, or where the two were links to one file
        os.remove(source)


def copy(source: str, target: str) -> None:
    try:
        shutil.copy2(source, target + PARTIAL, follow_symlinks=False)
        original = os.lstat(source)
        _give(target + PARTIAL, original.st_uid, original.st_gid)
        os.replace(target + PARTIAL, target)
    finally:
        with contextlib.suppress(OSError):
            os.remove(target + PARTIAL)


def files_under(folder: str) -> "Iterator[str]":
    """Give every file below the folder. Links count as files, and are not followed."""
    for entry in list(os.scandir(long(folder))):
        path = os.path.join(folder, entry.name)
        if entry.is_dir(follow_symlinks=False):
            yield from files_under(path)
        else:
            yield path


def condas_files(prefix: str) -> "Iterator[str]":
    """List all that conda could change. A base environment also holds other environments, and the package cache."""
    for name in sorted(set(os.listdir(prefix)) - {"envs", "pkgs"}):
        path = os.path.join(prefix, name)
        files = [path] if stamp(path) else files_under(path)
        for file in files:
            if "__pycache__" not in file:
                yield file


def tidy(paths: "Iterable[str]", keep: "list[str]") -> None:
    """Drop the bytecode of files that have left, then folders left empty, which Python would import as packages."""
    folders = set()
    for path in paths:
        folder, name = os.path.split(path)
        folders.add(folder)
        if name.endswith(".py"):
            cache = os.path.join(folder, "__pycache__")
            folders.add(cache)
            for cached in glob.glob(os.path.join(glob.escape(cache), glob.escape(name[:-3]) + ".*.pyc")):
                with contextlib.suppress(OSError):
                    os.remove(cached)
    for folder in sorted(folders, key=len, reverse=True):
        with contextlib.suppress(OSError):
            while folder not in keep:
                os.rmdir(long(folder))
                folder = os.path.dirname(folder)


def folders_above(paths: "Iterable[str]", roots: "list[str]") -> "list[Folder]":
    """Describe the folders that `tidy` could delete, parents first."""
    seen = set(roots)
    folders = []
    for path in paths:
        folder = os.path.dirname(path)
        while folder not in seen:
            seen.add(folder)
            if is_folder(folder):
                found = os.lstat(long(folder))
                folders.append(Folder(folder, stat.S_IMODE(found.st_mode), found.st_uid, found.st_gid))
            folder = os.path.dirname(folder)
    inside = tuple(os.path.join(root, "") for root in roots)
    return sorted(folder for folder in folders if folder.path.startswith(inside))


def restore_attributes(folder: Folder) -> None:
    if is_folder(folder.path):
        _give(long(folder.path), folder.owner, folder.group)
        with contextlib.suppress(PermissionError):  # another user's folder, which we therefore did not make
            os.chmod(long(folder.path), folder.mode)


def _give(path: str, owner: int, group: int) -> None:
    """Set the group and the owner, each as far as this user may."""
    if sys.platform != "win32":
        found = os.lstat(path)
        if (found.st_uid, found.st_gid) != (owner, group):
            with contextlib.suppress(OSError):
                os.lchown(path, -1, group)
                os.lchown(path, owner, -1)
