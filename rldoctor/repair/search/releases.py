"""Which releases of a package this Python can install, and when each came out. The index is asked through uv."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from packaging.version import Version

from rldoctor.base.text.reading import parse_toml
from rldoctor.installers.source_archives import run_uv_building
from rldoctor.installers.uv import UvError
from rldoctor.model.requirements import public
from rldoctor.model.snapshot import Interpreter
from rldoctor.repair.search.errors import RefusedError, meaning_of

_MOST_LISTED = 60


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    day: date | None  # None where the index states no dates
    compiled: bool  # it has a wheel for one platform only


def series(version: str) -> tuple[int, ...]:
    """The first two numbers of a version. Most changes that break callers come with a new series."""
    return (*Version(version).release, 0)[:2]


def end_of(day: date) -> str:
    """The moment for uv's --exclude-newer that lets in all of that day, in any time zone."""
    return f"{day + timedelta(days=1)}T12:00:00Z"


class Releases:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._answers: dict[tuple[str, ...], Release | None] = {}
        self._unbuildable: dict[str, list[str]] = defaultdict(list)

    @property
    def undated(self) -> bool:
        """Whether the index has given releases, and a date for none of them."""
        found = [release for release in self._answers.values() if release]
        return bool(found) and not any(release.day for release in found)

    def reject(self, name: str, version: str) -> None:
        """Leave a release that does not build out of every later answer."""
        self._unbuildable[name].append(version)

    def rejections(self) -> list[str]:
        return [f"{name}!={version}" for name, versions in self._unbuildable.items() for version in versions]

    def day_of(self, name: str, version: str) -> date | None:
        found = self._ask(f"{name}=={public(version)}")
        return found.day if found else None

    def is_compiled(self, name: str) -> bool:
        """A release of such a package counts only if it has a wheel, since building it is slow and seldom works."""
        with_wheel = self._ask(name, "--only-binary=:all:")
        return bool(with_wheel and with_wheel.compiled)

    def newest(self, name: str, specifier: str = "", *, by: date | None = None) -> Release | None:
        return self._installable(name, specifier, *([f"--exclude-newer={end_of(by)}"] if by else []))

    def oldest(self, name: str, specifier: str = "") -> Release | None:
        return self._installable(name, specifier, "--resolution=lowest")

    def between(self, name: str, low: str, high: str | None = None, *, by_series: bool) -> Iterator[str]:
        """The versions strictly between two, newest first. `by_series` gives only the last one of each series."""
        ceiling = f"<{public(high)}" if high else ""
        for _ in range(_MOST_LISTED):
            found = self.newest(name, ",".join(filter(None, [f">{public(low)}", ceiling])))
            if not found:
                return
            yield found.version
            ceiling = "<" + (".".join(map(str, series(found.version))) if by_series else found.version)

    def _installable(self, name: str, specifier: str, *flags: str) -> Release | None:
        clauses = filter(None, [specifier, *(f"!={version}" for version in self._unbuildable[name])])
        wheels = ["--only-binary=:all:"] if self.is_compiled(name) else []
        return self._ask(name + ",".join(clauses), *flags, *wheels)

    def _ask(self, requirement: str, *flags: str) -> Release | None:
        key = (requirement, *flags)
        if key not in self._answers:
            self._answers[key] = self._compile(requirement, flags)
        return self._answers[key]

    def _compile(self, requirement: str, flags: tuple[str, ...]) -> Release | None:
        python = self._interpreter
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            wanted = Path(folder, "wanted.in")
            wanted.write_text(requirement, encoding="utf-8")
            arguments = ["pip", "compile", str(wanted), "--no-deps", "--format=pylock.toml", *flags]
            try:
                lock = run_uv_building(
                    [*arguments, f"--python={python.executable}"], python.executable, prefix=python.prefix
                )
            except UvError as error:
                if isinstance(meaning := meaning_of(error), RefusedError):
                    return None
                raise meaning from error
        (package,) = parse_toml(lock, "uv's output")["packages"]
        wheels = package.get("wheels", [])
        days = [file["upload-time"].date() for file in [*wheels, package.get("sdist", {})] if "upload-time" in file]
        compiled = any("-any.whl" not in wheel.get("url", wheel.get("path", "")) for wheel in wheels)
        return Release(package["name"], package["version"], min(days, default=None), compiled)
