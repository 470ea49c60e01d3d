"""The part of an environment that a program uses, as it would have been installed on an earlier day."""

import re
import tempfile
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from pathlib import Path

from packaging.version import Version

from rldoctor.installers.resolver import Dates, Query, Target, resolve
from rldoctor.installers.source_archives import with_old_tools
from rldoctor.installers.stubs import users_constraints, write_stub
from rldoctor.installers.uv_errors import ConflictError, UvError
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import is_cuda_part, is_valid_name, public
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.search.errors import meaning_of
from rldoctor.repair.search.moves import Moves, in_step_with, is_movable, pin
from rldoctor.repair.search.releases import Releases

_MOST_ROUNDS = 12


class PastEnvironment:
    def __init__(self, snapshot: Snapshot, releases: Releases) -> None:
        self._python = snapshot.interpreter
        self._releases = releases
        self._packages = Packages.of(snapshot)

    def moves_to(self, day: date, roots: Collection[str], anchor: str | None) -> Moves:
        """Return the moves that take `roots` and their needs back to that day. The `anchor` stays as it is."""
        installed = self._packages.by_name
        wanted = set(roots)
        for root in roots:
            for follower in in_step_with(installed[root], self._packages):
                wanted.add(follower.name)
        versions_then = self._resolve(day, wanted, anchor)
        unused_then = self._used_by(roots) - versions_then.keys()
        spares = frozenset(name for name in unused_then if is_movable(installed[name]))
        moves = []
        for name, version in versions_then.items():
            if not self._stays_as_installed(name, version) and version and not is_cuda_part(name):
                moves.append(replace(pin(name, version), spares=spares))
        return tuple(moves)

    def _used_by(self, roots: Collection[str]) -> set[str]:
        used: set[str] = set()
        for root in roots:
            used |= self._packages.closure(root)
        return used

    def _stays_as_installed(self, name: str, version: str) -> bool:
        present = self._packages.find(name)
        if not present:
            return False
        return present.name != name or not is_movable(present) or _same(present.version, version)

    def _resolve(self, day: date, roots: set[str], anchor: str | None) -> dict[str, str]:
        """Return the versions of that day.

        A package that had nothing for this Python on that day is let in from its first release that has.
        """
        later = {anchor: date.today()} if anchor else {}
        for _ in range(_MOST_ROUNDS):
            try:
                return self._compile(day, roots, anchor, later)
            except UvError as error:
                if not isinstance(error, ConflictError):
                    raise meaning_of(error) from error
                latecomers = self._latecomers(error, day)
                if latecomers.keys() <= later.keys():
                    raise meaning_of(error) from error
                later = latecomers | later
        return {}

    def _latecomers(self, conflict: ConflictError, day: date) -> dict[str, date]:
        """For the installed packages that uv complains of, give the day from which they can be had."""
        installed = self._packages.by_name
        days = {}
        for name in conflict.packages & installed.keys():
            floor = _floor_of(name, conflict)
            if not is_movable(installed[name]) or self._releases.newest(name, floor, by=day):
                continue
            first = self._releases.oldest(name, floor)
            if not first or not first.day:
                continue
            days[name] = first.day
            for leader in installed.values():
                if installed[name] in in_step_with(leader, self._packages):
                    days[leader.name] = first.day
        return days

    def _compile(self, day: date, roots: set[str], anchor: str | None, later: dict[str, date]) -> dict[str, str]:
        """Return the version of each package on that day, or "" for one that comes from no index."""
        installed = self._packages.by_name
        held = [*users_constraints(self._python.prefix), *self._releases.rejections()]
        if anchor and is_movable(installed[anchor]):
            held.append(f"{anchor}=={public(installed[anchor].version)}")
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            for name, distribution in installed.items():
                if not distribution.from_index and is_valid_name(name):
                    needs = map(str, self._packages.needs[name])
                    held.append(write_stub(Path(folder), name, distribution.version, needs))
            query = Query(sorted(roots), held, dates=Dates(day, later), wheels_only=self._compiled(roots, anchor))
            target = Target(self._python.executable, self._python.prefix)
            lock = with_old_tools(lambda: resolve(query, target), target)
        return lock.versions | dict.fromkeys(lock.addresses, "")

    def _compiled(self, roots: set[str], anchor: str | None) -> list[str]:
        """List the packages in use that count only with a wheel."""
        compiled = []
        for name in sorted(self._used_by(roots) - {anchor}):
            distribution = self._packages.by_name[name]
            if is_movable(distribution) and self._releases.needs_a_wheel(distribution.name):
                compiled.append(distribution.name)
        return compiled


def _floor_of(name: str, conflict: ConflictError) -> str:
    """Return the lower bound that the conflict puts on a package, such as ">=1.2", or "" if it has none."""
    for _, need in conflict.dependencies:
        found = re.match(rf"{re.escape(name)}(>=?[\d.]*\d)", need)
        if found:
            return found[1]
    return ""


def _same(installed: str, other: str) -> bool:
    return bool(other) and Version(public(installed)) == Version(public(other))
