"""What a project asks of the resolver, and the releases that meet it on one Python."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from rldoctor.installers.pythons import Python
from rldoctor.installers.resolver import Dates, Lock, Query
from rldoctor.installers.source_archives import OLDEST_BUILD_TOOLS
from rldoctor.installers.uv import USERS_OWN, Sources
from rldoctor.matrices.lookup import source_builds
from rldoctor.model.project import LICENCE_PACKAGE, Need
from rldoctor.model.requirements import public

_BUILD_TOOLS = ("setuptools", "wheel", "pip")


@dataclass(frozen=True)
class Requirements:
    needs: tuple[Need, ...]
    day: date | None = None
    constraints: tuple[Need, ...] = ()
    preferences: tuple[str, ...] = ()  # versions that are kept unless something rules them out
    overrides: tuple[Need, ...] = ()
    excluded: tuple[str, ...] = ()
    lowest: bool = False  # take the lowest release that each need allows
    sources: Sources = USERS_OWN

    def as_query(self, *, may_build: bool) -> Query:
        pinned = [need for need in self.needs if need.version]
        # A pinned package may be newer than the day. Where it is also used to build another, it is held to its pin.
        ceilings = [f"{need.name}<={public(need.version or '')}" for need in pinned if not need.marker]
        return Query(
            [requirement_line(need) for need in self.needs],
            constraints=[requirement_line(need) for need in self.constraints],
            overrides=[requirement_line(need) for need in self.overrides],
            preferences=self.preferences,
            excluded=[LICENCE_PACKAGE, *self.excluded],
            build_constraints=ceilings if self.day else (),
            dates=dates_of(self.day, [need.name for need in pinned]),
            pick="lowest-direct" if self.lowest else "highest",
            wheels_only=[row.distribution for row in source_builds().values() if row.wheel_only],
            may_build=may_build,
            sources=self.sources,
        )


@dataclass(frozen=True)
class Solution:
    python: Python
    requirements: Requirements
    lock: Lock


def dates_of(day: date | None, exempt: Iterable[str]) -> Dates:
    """Take packages, and the tools that build them, as of a day. The exempt ones may be newer."""
    if not day:
        return Dates()
    tools: dict[str, date | None] = dict.fromkeys(_BUILD_TOOLS, max(day, OLDEST_BUILD_TOOLS))
    return Dates(day, tools | dict.fromkeys(exempt))


def requirement_line(need: Need) -> str:
    """Write the need as a line for the resolver. A source is given without its name, which may be only a guess."""
    line = need.source if need.source and not need.extras else str(need)
    if need.marker:
        return f"{line} ; {need.marker}"
    return line
