"""Making a second environment whose files are links to the first one's, so that it takes seconds and no room."""

import contextlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil

from rldoctor.base.system.folders import cache_folder, is_within, names_in
from rldoctor.installers.uv import run_uv
from rldoctor.model.snapshot import Interpreter
from rldoctor.readers.interpreter import describe, find_python

_VENV_PARTS = ("bin", "Scripts", "lib", "lib64", "Lib", "share", "etc", "include", "pyvenv.cfg")
_NOT_CONDAS_OWN = ("envs", "pkgs")
_LARGEST_SCRIPT = 200_000


def place_for_clones(interpreter: Interpreter) -> Path:
    """Return a folder on the environment's file system, where hard links work, if we may write to one."""
    cache = cache_folder()
    beside = Path(interpreter.prefix).parent
    with contextlib.suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    device = os.stat(interpreter.site[0]).st_dev
    for folder in (cache, beside):
        is_usable = os.access(folder, os.W_OK) and not is_within(str(folder), interpreter.prefix)
        if is_usable and folder.stat().st_dev == device:
            return folder
    return cache


@dataclass(frozen=True)
class Clone:
    interpreter: Interpreter
    renames: dict[str, str]  # the clone's path for each path of the original
    linker: "Linker"

    def original_of(self, path: str) -> str | None:
        """Return the original's file for a file of the clone."""
        for old, new in self.renames.items():
            if is_within(path, new):
                return old + path[len(new) :]
        return None


def clone_environment(original: Interpreter, folder: Path) -> Clone:
    prefix = str(folder / "env")
    if original.kind == "system":
        return _clone_packages(original, prefix)
    linker = Linker(original, {original.prefix: prefix})
    os.mkdir(prefix)
    for name in names_in(original.prefix):
        if _is_part_of(original, name):
            linker.link_tree(os.path.join(original.prefix, name), os.path.join(prefix, name))
    return Clone(describe(find_python(prefix)), {original.prefix: prefix}, linker)


def _is_part_of(environment: Interpreter, name: str) -> bool:
    """Return whether this entry of the prefix belongs to the environment itself."""
    if environment.kind == "venv":
        return name in _VENV_PARTS
    return name not in _NOT_CONDAS_OWN


def _clone_packages(original: Interpreter, prefix: str) -> Clone:
    """Make a venv that holds a system Python's packages and sees the rest of its path, since it can't be moved."""
    run_uv(["venv", "--no-project", f"--python={original.executable}", prefix])
    venv = describe(find_python(prefix))
    renames = {original.executable: venv.executable, **dict.fromkeys(original.site, venv.site[0])}
    linker = Linker(original, renames)
    for site in dict.fromkeys(original.site):
        for name in set(names_in(site)) - set(names_in(venv.site[0])):
            linker.link_tree(os.path.join(site, name), os.path.join(venv.site[0], name))
    for name in set(names_in(original.scripts)) - set(names_in(venv.scripts)):
        linker.copy_script(os.path.join(original.scripts, name), os.path.join(venv.scripts, name))
    others = [entry for entry in original.path if entry not in original.site and entry not in venv.path]
    Path(venv.site[0], "rldoctor-path.pth").write_text("".join(f"{entry}\n" for entry in others), encoding="utf-8")
    return Clone(describe(venv.executable), renames, linker)


class Linker:
    def __init__(self, original: Interpreter, renames: dict[str, str]) -> None:
        self._original = original
        self._renames = renames
        self._hard = not _is_overlay(original.site[0])

    def link_tree(self, source: str, target: str) -> None:
        if os.path.islink(source) or not os.path.isdir(source):
            self.link(source, target)
            return
        os.mkdir(target)
        for entry in os.scandir(source):
            if entry.is_dir(follow_symlinks=False):
                self.link_tree(entry.path, os.path.join(target, entry.name))
            else:
                self.link(entry.path, os.path.join(target, entry.name))

    def link(self, source: str, target: str) -> None:
        if os.path.islink(source):
            os.symlink(self._link_target(source), target)
            return
        is_among_scripts = os.path.dirname(source) == self._original.scripts
        if is_among_scripts and self.copy_script(source, target):
            return
        self._link_file(source, target)

    def copy_script(self, source: str, target: str) -> bool:
        """Copy a script that names the original's interpreter, and make it name the clone's. Say if it was one."""
        if not os.path.isfile(source) or os.path.getsize(source) > _LARGEST_SCRIPT or not os.access(source, os.R_OK):
            return False
        text = Path(source).read_bytes()
        changed = text
        for old, new in self._renames.items():
            changed = changed.replace(os.fsencode(old), os.fsencode(new))
        if changed == text or b"\0" in text:
            return False
        Path(target).write_bytes(changed)
        shutil.copymode(source, target)
        return True

    def _link_target(self, source: str) -> str:
        """Return where the clone's link points: within the clone if it was within the environment, else as before."""
        spelled = os.readlink(source)
        prefix = self._original.prefix
        absolute = os.path.normpath(os.path.join(os.path.dirname(source), spelled))
        if prefix in self._renames and is_within(absolute, prefix):
            return self._renames[prefix] + absolute[len(prefix) :]
        return absolute

    def _link_file(self, source: str, target: str) -> None:
        if self._hard:
            with contextlib.suppress(OSError):
                os.link(source, target)
                return
        # conda's interpreter finds its environment from its own real path, and Windows seldom allows symbolic links.
        is_interpreter = os.path.basename(source).startswith("python") and os.access(source, os.X_OK)
        if is_interpreter or self._original.windows:
            shutil.copy2(source, target)
        else:
            os.symlink(source, target)


def _is_overlay(path: str) -> bool:
    """Return whether the path is on a container's layered file system.

    There, a hard link to a file of the image makes a whole copy of it.
    """
    real_path = os.path.realpath(path)
    mounts = [mount for mount in psutil.disk_partitions(all=True) if is_within(real_path, mount.mountpoint)]
    if not mounts:
        return False
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))  # the last mount at a place is on top
    return innermost.fstype == "overlay"
