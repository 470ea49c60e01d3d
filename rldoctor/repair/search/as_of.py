"""The part of an environment that a program uses, as it would have been installed on an earlier day."""

import re
import tempfile
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from pathlib import Path

from packaging.version import Version

from rldoctor.installers.source_archives import run_uv_building
from rldoctor.installers.uv import UvError, compiled_pins
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import is_cuda_part, is_valid_name, public
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.search.errors import meaning_of
from rldoctor.repair.search.moves import Moves, in_step_with, is_movable, pin
from rldoctor.repair.search.releases import Releases, end_of
from rldoctor.repair.stubs import users_constraints, write_stub

_MOST_ROUNDS = 12


class TimeMachine:
    def __init__(self, snapshot: Snapshot, releases: Releases) -> None:
        self._python, self._releases = snapshot.interpreter, releases
        self._packages = Packages.of(snapshot)

    def moves_to(self, day: date, roots: Collection[str], anchor: str | None) -> Moves:
        """The moves that take `roots` and their needs back to that day. The `anchor` stays as it is."""
        installed = self._packages.by_name
        followers = (each.name for name in roots for each in in_step_with(installed[name], self._packages))
        then = self._resolve(day, {*roots, *followers}, anchor)
        used_now = {name for root in roots for name in self._packages.closure(root)}
        spares = frozenset(name for name in used_now - then.keys() if is_movable(installed[name]))
        moves = []
        for name, version in then.items():
            present = self._packages.find(name)
            unchanged = present and (present.name != name or not is_movable(present) or _same(present.version, version))
            if version and not unchanged and not is_cuda_part(name):
                moves.append(replace(pin(name, version), spares=spares))
        return tuple(moves)

    def _resolve(self, day: date, roots: set[str], anchor: str | None) -> dict[str, str]:
        """A package that had nothing for this Python on that day is let in from its first release that has."""
        later = {anchor: date.today()} if anchor else {}
        for _ in range(_MOST_ROUNDS):
            try:
                return self._compile(day, roots, anchor, later)
            except UvError as error:
                more = self._latecomers(str(error), day) if error.unsatisfiable else {}
                if not more.keys() - later.keys():
                    raise meaning_of(error) from error
                later = more | later
        return {}

    def _latecomers(self, complaint: str, day: date) -> dict[str, date]:
        """For the installed packages that uv complains of, the day from which they can be had."""
        days: dict[str, date] = {}
        words = set(re.findall(r"[a-z0-9-]+", complaint))
        blamed = [each for name, each in self._packages.by_name.items() if name in words and is_movable(each)]
        for each in blamed:
            wanted = re.search(rf"depends on {re.escape(each.name)}(>=?[\d.]*\d)", " ".join(complaint.split()))
            floor = wanted[1] if wanted else ""
            first = None if self._releases.newest(each.name, floor, by=day) else self._releases.oldest(each.name, floor)
            if first and first.day:
                leaders = (x.name for x in self._packages.by_name.values() if each in in_step_with(x, self._packages))
                days |= dict.fromkeys([each.name, *leaders], first.day)
        return days

    def _compile(self, day: date, roots: set[str], anchor: str | None, later: dict[str, date]) -> dict[str, str]:
        """Versions by name. That of a package which is held still is empty."""
        installed = self._packages.by_name
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as name:
            folder = Path(name)
            own = [each for each in installed.values() if not each.from_index and is_valid_name(each.name)]
            held = [write_stub(folder, d.name, d.version, map(str, self._packages.needs[d.name])) for d in own]
            held += [*users_constraints(self._python.prefix), *self._releases.rejections()]
            if anchor and is_movable(installed[anchor]):
                held.append(f"{anchor}=={public(installed[anchor].version)}")
            (folder / "wanted.in").write_text("\n".join(sorted(roots)), encoding="utf-8")
            (folder / "held.txt").write_text("\n".join(held), encoding="utf-8")
            arguments = [
                str(folder / "wanted.in"),
                f"--constraint={(folder / 'held.txt').as_uri()}",
                f"--python={self._python.executable}",
                f"--exclude-newer={end_of(day)}",
                *(f"--exclude-newer-package={name}={end_of(first)}" for name, first in later.items()),
                *(f"--only-binary={name}" for name in self._compiled(roots, anchor)),
            ]
            command = ["pip", "compile", "--no-header", "--no-annotate", *arguments]
            output = run_uv_building(command, self._python.executable, prefix=self._python.prefix)
        return compiled_pins(output)

    def _compiled(self, roots: set[str], anchor: str | None) -> list[str]:
        used = {name for root in roots for name in self._packages.closure(root)} - {anchor}
        candidates = (self._packages.by_name[name] for name in sorted(used))
        return [each.name for each in candidates if is_movable(each) and self._releases.is_compiled(each.name)]


def _same(installed: str, other: str) -> bool:
    return bool(other) and Version(public(installed)) == Version(public(other))
