"""Where an environment is built. It gets its real name in one rename, after it is proved."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from rldoctor.base.errors import UsageError
from rldoctor.base.system.folders import journal_folder, names_in
from rldoctor.base.text.reading import peek
from rldoctor.base.text.secrets import without_secrets
from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.model.snapshot import Distribution
from rldoctor.readers.interpreter import describe, find_python

_NOTE = "rldoctor-setup.txt"
_LOCK = "rldoctor-setup.lock"
_RECORD = "rldoctor-setup.json"
_RECORD_FORMAT = 1


@dataclass(frozen=True)
class Unfinished:
    """The environment that an earlier `setup` left."""

    python: str  # its minor release
    ours: list[str]  # the packages that are as we installed them
    mended: list[Distribution]  # those that the user has added or changed since
    removed: list[str]


class Workplace:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.folder = prefix.with_name(f"{prefix.name}.unfinished")
        self.environment = self.folder / prefix.name

    @property
    def python(self) -> str:
        return find_python(str(self.environment))

    def check_free(self) -> None:
        """Raise UsageError if anything is in the way but an empty folder or what an earlier `setup` left unfinished."""
        if os.path.lexists(self.prefix) and (self.prefix.is_symlink() or not _is_empty_folder(self.prefix)):
            raise UsageError(
                f"{self.prefix} exists already, and setup never changes an environment; name another place with "
                "--prefix, or repair this one with `rldoctor fix --project .`"
            )
        if os.path.lexists(self.folder) and not _is_empty_or_ours(self.folder):
            raise UsageError(f"{self.folder} is in the way, and rldoctor did not make it")
        parent = next(folder for folder in self.prefix.parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise UsageError(f"cannot make an environment in {parent}; name another place with --prefix")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Make the folder and hold its lock. Afterwards it remains only if it holds an unfinished environment."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / _LOCK).acquire(timeout=0)
        except Timeout:
            raise UsageError(f"another rldoctor is setting up {self.prefix}; wait for it to end") from None
        try:
            with lock:
                self.note("starting")
                (self.folder / ".gitignore").write_text("*\n")
                if not self.unfinished():
                    self.discard_environment()
                yield
        finally:
            if not self.environment.exists():
                shutil.rmtree(self.folder, ignore_errors=True)

    def note(self, stage: str) -> None:
        """Write down how far the work got, for whoever finds the folder after a kill."""
        text = f"`rldoctor setup` was {stage} here and did not finish. Run it again, or delete this folder.\n"
        (self.folder / _NOTE).write_text(text, encoding="utf-8")

    def record_packages(self, except_for: list[str]) -> None:
        """Write down what we installed, so that the next `setup` can tell what the user has changed."""
        packages = {name: _identity(found) for name, found in self._installed().items() if name not in except_for}
        record = {"format": _RECORD_FORMAT, "python": describe(self.python).minor, "packages": packages}
        (self.folder / _RECORD).write_text(json.dumps(record), encoding="utf-8")

    def unfinished(self) -> Unfinished | None:
        """Return what an earlier `setup` left, or None if none got as far as a whole environment."""
        try:
            record = json.loads(peek(self.folder / _RECORD))
            installed = self._installed()
        except (ValueError, UsageError):
            return None
        if record.get("format") != _RECORD_FORMAT:
            raise UsageError(f"{self.folder} was left by a newer rldoctor; upgrade, or delete that folder")
        python = record["python"]
        recorded = dict(record["packages"])
        ours = []
        mended = []
        for name, found in installed.items():
            if recorded.get(name) == _identity(found):
                ours.append(name)
            else:
                mended.append(found)
        removed = [name for name in recorded if name not in installed]
        return Unfinished(python, ours, mended, removed)

    def _installed(self) -> dict[str, Distribution]:
        return {found.facts.name: found.facts for found in read_distributions(describe(self.python), [])}

    def finish(self) -> None:
        self._forget_repairs()
        if self.prefix.is_dir():
            self.prefix.rmdir()
        self.environment.rename(self.prefix)

    def discard_environment(self) -> None:
        self._forget_repairs()
        (self.folder / _RECORD).unlink(missing_ok=True)
        shutil.rmtree(self.environment, ignore_errors=True)

    def _forget_repairs(self) -> None:
        """Delete the search's journal. Its changes are part of the set-up, and it names paths that will be gone."""
        if (self.environment / "pyvenv.cfg").exists():
            shutil.rmtree(journal_folder(str(self.environment / "python")), ignore_errors=True)


def _identity(distribution: Distribution) -> str:
    return f"{distribution.version} {without_secrets(distribution.origin)}"


def _is_empty_or_ours(folder: Path) -> bool:
    return _is_empty_folder(folder) or (folder / _LOCK).exists() or (folder / _NOTE).exists()


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not names_in(str(path))
