"""Which releases of a package this Python can install, and when each came out. The index is asked through uv."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import Literal

from packaging.version import Version

from rldoctor.installers.download_size import size_of
from rldoctor.installers.resolver import EVERY_PACKAGE, Dates, Query, Release, Target, look_up
from rldoctor.installers.source_archives import with_old_tools
from rldoctor.installers.uv_errors import UvError
from rldoctor.model.requirements import public
from rldoctor.model.snapshot import Interpreter
from rldoctor.repair.search.errors import RefusedError, meaning_of

_BYTES_OF_A_SMALL_WHEEL = 100_000  # such a package has a C file or two, and builds in seconds
_MOST_LISTED = 60
End = Literal["highest", "lowest"]


def series(version: str) -> tuple[int, ...]:
    """Return the first two numbers of a version. Most changes that break callers come with a new series."""
    return (*Version(version).release, 0)[:2]


class Releases:
    def __init__(self, interpreter: Interpreter) -> None:
        self._target = Target(interpreter.executable, interpreter.prefix)
        self._answers: dict[tuple[object, ...], Release | None] = {}
        self._needs_a_wheel: dict[str, bool] = {}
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
        """List a requirement that leaves out each rejected release."""
        requirements = []
        for name, versions in self._unbuildable.items():
            for version in versions:
                requirements.append(f"{name}!={version}")
        return requirements

    def day_of(self, name: str, version: str) -> date | None:
        found = self._ask(f"{name}=={public(version)}")
        return found.day if found else None

    def needs_a_wheel(self, name: str) -> bool:
        """Return whether the package counts only with a wheel.

        A large compiled one does, since building it is slow and seldom works.
        """
        if name not in self._needs_a_wheel:
            with_wheel = self._ask(name, wheels_only=True)
            if with_wheel and with_wheel.is_compiled:
                is_small = 0 < size_of(with_wheel) < _BYTES_OF_A_SMALL_WHEEL
                self._needs_a_wheel[name] = not is_small
            else:
                self._needs_a_wheel[name] = False
        return self._needs_a_wheel[name]

    def newest(self, name: str, specifier: str = "", *, by: date | None = None) -> Release | None:
        return self._installable(name, specifier, "highest", by)

    def oldest(self, name: str, specifier: str = "") -> Release | None:
        return self._installable(name, specifier, "lowest", None)

    def between(self, name: str, low: str, high: str | None = None, *, by_series: bool) -> Iterator[str]:
        """Yield the versions strictly between two, newest first. `by_series` gives only the last of each series."""
        floor = f">{public(low)}"
        specifier = f"{floor},<{public(high)}" if high else floor
        for _ in range(_MOST_LISTED):
            found = self.newest(name, specifier)
            if not found:
                return
            yield found.version
            if by_series:
                ceiling = ".".join(map(str, series(found.version)))
            else:
                ceiling = found.version
            specifier = f"{floor},<{ceiling}"

    def _installable(self, name: str, specifier: str, end: End, by: date | None) -> Release | None:
        clauses = [specifier] if specifier else []
        clauses += [f"!={version}" for version in self._unbuildable[name]]
        return self._ask(name + ",".join(clauses), end, by, wheels_only=self.needs_a_wheel(name))

    def _ask(
        self, requirement: str, end: End = "highest", by: date | None = None, *, wheels_only: bool = False
    ) -> Release | None:
        key = (requirement, end, by, wheels_only)
        if key not in self._answers:
            wheels = [EVERY_PACKAGE] if wheels_only else []
            query = Query([requirement], dates=Dates(by), pick=end, wheels_only=wheels, with_dependencies=False)
            self._answers[key] = self._look_up(query)
        return self._answers[key]

    def _look_up(self, query: Query) -> Release | None:
        try:
            return with_old_tools(lambda: look_up(query, self._target), self._target)[0]
        except UvError as error:
            meaning = meaning_of(error)
            if isinstance(meaning, RefusedError):
                return None
            raise meaning from error
