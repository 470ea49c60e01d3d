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
    by_pins = _by_pins([*needs, *project.locked])
    if by_pins and by_pins.day and by_pins.day < (latest.day or date.max):
        return by_pins
    return latest


def _past(day: date, reason: str) -> Era:
    """Return the era of that day, or of today if the day is not in the past."""
    if day < date.today():
        return Era(day, reason)
    return Era(None, reason)


def _by_files(project: Project) -> list[Era]:
    """Date the project by its files, if they tell. An archive of a repository gives them the time of the commit."""
    if project.date:
        return [_past(date.fromisoformat(project.date), "the one commit of its shallow clone")]
    names = set(project.files)
    names.update(imported.file for imported in project.imports)
    days = []
    for name in names:
        path = Path(project.folder, name)
        if path.is_file():
            days.append(date.fromtimestamp(path.stat().st_mtime))
    # Some tools set every file's time to 1970 or 1980.
    if days and date(2015, 1, 1) < max(days) < date.today() - _FRESH:
        return [Era(max(days), "the day on which its files were last changed")]
    return []


def _by_names(project: Project) -> list[Era]:
    """For each name that the code uses and a release removed, give the day before that release."""
    ceilings = [ceiling for ceiling in project.ceilings if ceiling.package != "python"]
    days = in_parallel(lambda ceiling: published(ceiling.package, ceiling.removed_in), ceilings, 8)
    eras = []
    for ceiling, day in zip(ceilings, days, strict=True):
        if day:
            reason = f"{ceiling.file} uses {ceiling.name}, which {ceiling.package} {ceiling.removed_in} removed"
            eras.append(Era(day - timedelta(days=1), reason))
    return eras


def _by_pins(stated: list[Need]) -> Era | None:
    """Date the project a month after its newest pin was published.

    Conda's own libraries are left out, since their names may be a stranger's on an index.
    """
    pins = []
    for need in stated:
        if need.version and not need.source and (need.is_well_known or not need.conda):
            pins.append(need)
    pins = sorted(pins, key=lambda need: not need.is_well_known)[:_MOST_PINS_ASKED]
    days = in_parallel(lambda need: published(need.name, public(need.version or "")), pins, 8)
    dated = [(day, str(need)) for need, day in zip(pins, days, strict=True) if day]
    if not dated:
        return None
    day, newest = max(dated)
    return _past(day + _AFTER_THE_NEWEST_PIN, f"a month after its newest pin, {newest}")
