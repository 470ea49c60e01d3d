"""Choosing the day from which a project's unpinned packages come."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from rldoctor.base.system.processes import in_parallel
from rldoctor.installers.resolver import published
from rldoctor.model.project import Need, Project
from rldoctor.model.requirements import public
from rldoctor.readers.project.history import is_shallow

_MOST_PINS_ASKED = 24
_AFTER_THE_NEWEST_PIN = timedelta(days=30)
_FRESH = timedelta(days=7)


@dataclass(frozen=True)
class Era:
    day: date | None  # None stands for today
    reason: str


def choose_era(project: Project, needs: list[Need]) -> Era:
    if project.date and not is_shallow(Path(project.folder)):
        return _past(date.fromisoformat(project.date), "the last real change to its code or dependency files")
    # Each of these is a day after which the project is unlikely to have been tried.
    bounds = [*_by_files(project), *_by_names(project)]
    latest = min(bounds, key=lambda era: era.day or date.max, default=Era(None, "nothing dates the project"))
    pins = _by_pins([*needs, *project.locked])
    return pins if pins and pins.day and pins.day < (latest.day or date.max) else latest


def _past(day: date, reason: str) -> Era:
    return Era(day if day < date.today() else None, reason)


def _by_files(project: Project) -> list[Era]:
    """An archive of a repository gives its files the time of the commit."""
    if project.date:
        return [_past(date.fromisoformat(project.date), "the one commit of its shallow clone")]
    files = [Path(project.folder, name) for name in {*project.files, *(each.file for each in project.imports)}]
    days = [date.fromtimestamp(path.stat().st_mtime) for path in files if path.is_file()]
    # Some tools set every file's time to 1970 or 1980.
    is_telling = days and date(2015, 1, 1) < max(days) < date.today() - _FRESH
    return [Era(max(days), "the day on which its files were last changed")] if is_telling else []


def _by_names(project: Project) -> list[Era]:
    ceilings = [each for each in project.ceilings if each.package != "python"]
    days = in_parallel(lambda each: published(each.package, each.removed_in), ceilings, 8)
    return [
        Era(day - timedelta(days=1), f"{each.file} uses {each.name}, which {each.package} {each.removed_in} removed")
        for each, day in zip(ceilings, days, strict=True)
        if day
    ]


def _by_pins(stated: list[Need]) -> Era | None:
    """Conda's own libraries are left out, since their names may be a stranger's on an index."""
    pins = [need for need in stated if need.version and not need.source and (need.is_well_known or not need.conda)]
    pins = sorted(pins, key=lambda need: not need.is_well_known)[:_MOST_PINS_ASKED]
    days = in_parallel(lambda need: published(need.name, public(need.version or "")), pins, 8)
    dated = [(day, str(need)) for need, day in zip(pins, days, strict=True) if day]
    if not dated:
        return None
    day, newest = max(dated)
    return _past(day + _AFTER_THE_NEWEST_PIN, f"a month after its newest pin, {newest}")
