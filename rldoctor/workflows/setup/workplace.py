"""Where an environment is built. It gets its real name in one rename, after it is proved."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from rldoctor.base.errors import UsageError
from rldoctor.base.system.folders import journal_folder, names_in
from rldoctor.readers.interpreter import find_python

_NOTE = "rldoctor-setup.txt"
_LOCK = "rldoctor-setup.lock"


class Workplace:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.folder = prefix.with_name(f"{prefix.name}.unfinished")
        self.environment = self.folder / prefix.name

    @property
    def python(self) -> str:
        return find_python(str(self.environment))

    def check_free(self) -> None:
        """Only an empty folder, or what an earlier `setup` left unfinished, may be in the way."""
        if os.path.lexists(self.prefix) and (self.prefix.is_symlink() or not _is_empty_folder(self.prefix)):
            raise UsageError(
                f"{self.prefix} exists already, and setup never changes an environment; name another place with "
                "--prefix, or repair this one with `rldoctor fix --project .`"
            )
        if os.path.lexists(self.folder) and not (
            _is_empty_folder(self.folder) or (self.folder / _LOCK).exists() or (self.folder / _NOTE).exists()
        ):
            raise UsageError(f"{self.folder} is in the way, and rldoctor did not make it")
        parent = next(folder for folder in self.prefix.parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise UsageError(f"cannot make an environment in {parent}; name another place with --prefix")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Afterwards the folder remains only if it holds an unfinished environment."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / _LOCK).acquire(timeout=0)
        except Timeout:
            raise UsageError(f"another rldoctor is setting up {self.prefix}; wait for it to end") from None
        try:
            with lock:
                self.note("starting")
                (self.folder / ".gitignore").write_text("*\n")
                self.discard_environment()
                yield
        finally:
            if not self.environment.exists():
                shutil.rmtree(self.folder, ignore_errors=True)

    def note(self, stage: str) -> None:
        """Tells whoever finds the folder after a kill how far the work got."""
        text = f"`rldoctor setup` was {stage} here and did not finish. Run it again, or delete this folder.\n"
        (self.folder / _NOTE).write_text(text, encoding="utf-8")

    def finish(self) -> None:
        self._forget_repairs()
        if self.prefix.is_dir():
            self.prefix.rmdir()
        self.environment.rename(self.prefix)

    def discard_environment(self) -> None:
        self._forget_repairs()
        shutil.rmtree(self.environment, ignore_errors=True)

    def _forget_repairs(self) -> None:
        """What the search changed is a part of the set-up, and its journal names paths that will be gone."""
        if (self.environment / "pyvenv.cfg").exists():
            shutil.rmtree(journal_folder(str(self.environment / "python")), ignore_errors=True)


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not names_in(str(path))
