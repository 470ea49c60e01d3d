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
    """A folder on the environment's file system, where hard links work, if we may write to one."""
    cache, beside = cache_folder(), Path(interpreter.prefix).parent
    with contextlib.suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    device = os.stat(interpreter.site[0]).st_dev
    outside = [
        each for each in (cache, beside) if os.access(each, os.W_OK) and not is_within(str(each), interpreter.prefix)
    ]
    return next((each for each in outside if each.stat().st_dev == device), cache)


@dataclass(frozen=True)
class Clone:
    interpreter: Interpreter
    renames: dict[str, str]  # the clone's path for each path of the original
    linker: "Linker"

    def original_of(self, path: str) -> str | None:
        """The original's file for a file of the clone."""
        pairs = ((old, new) for old, new in self.renames.items() if is_within(path, new))
        return next((old + path[len(new) :] for old, new in pairs), None)


def clone_environment(original: Interpreter, folder: Path) -> Clone:
    prefix = str(folder / "env")
    if original.kind == "system":
        return _clone_packages(original, prefix)
    linker = Linker(original, {original.prefix: prefix})
    os.mkdir(prefix)
    for name in names_in(original.prefix):
        if name in _VENV_PARTS if original.kind == "venv" else name not in _NOT_CONDAS_OWN:
            linker.link_tree(os.path.join(original.prefix, name), os.path.join(prefix, name))
    return Clone(describe(find_python(prefix)), {original.prefix: prefix}, linker)


def _clone_packages(original: Interpreter, prefix: str) -> Clone:
    """A system's Python can't be moved, so it gets a venv that holds its packages and sees the rest of its path."""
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
        self._original, self._renames = original, renames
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
        elif not (os.path.dirname(source) == self._original.scripts and self.copy_script(source, target)):
            self._link_file(source, target)

    def copy_script(self, source: str, target: str) -> bool:
        """A script that names the original's interpreter is copied, and made to name the clone's."""
        if not os.path.isfile(source) or os.path.getsize(source) > _LARGEST_SCRIPT or not os.access(source, os.R_OK):
            return False
        text = changed = Path(source).read_bytes()
        for old, new in self._renames.items():
            changed = changed.replace(os.fsencode(old), os.fsencode(new))
        if changed == text or b"\0" in text:
            return False
        Path(target).write_bytes(changed)
        shutil.copymode(source, target)
        return True

    def _link_target(self, source: str) -> str:
        """A link within the environment stays within the clone. Any other goes where it went."""
        spelled, prefix = os.readlink(source), self._original.prefix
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
    """In a container's layered file system, a hard link to a file of the image makes a whole copy of it."""
    mounts = [each for each in psutil.disk_partitions(all=True) if is_within(os.path.realpath(path), each.mountpoint)]
    return bool(mounts) and max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype == "overlay"
