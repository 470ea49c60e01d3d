"""Which Pythons suit a project."""

from datetime import date, timedelta

from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.matrices.lookup import numbers
from rldoctor.model.failure import Failure
from rldoctor.model.project import Need, Project
from rldoctor.model.pythons import every_python, released
from rldoctor.model.requirements import allows, public
from rldoctor.readers.failures.python_version import wanted_python

_UNTIL_IN_COMMON_USE = timedelta(days=2 * 365)
_STILL_IN_USE = timedelta(days=5 * 365)


def suitable_pythons(project: Project, needs: list[Need], day: date | None, machine: Machine) -> list[str]:
    """Best first: one that has wheels of the pins, then the one that the project mentions, then those of its day."""
    day, minors = day or date.today(), every_python()
    usual = max(
        (minor for minor in minors if released(minor) + _UNTIL_IN_COMMON_USE <= day), key=numbers, default="3.6"
    )
    limits = [project.python, *(f"<{each.removed_in}" for each in project.ceilings if each.package == "python")]
    for limit in limits:
        minors = [minor for minor in minors if any(allows(limit, f"{minor}.{n}") for n in range(30))] or minors

    def badness(minor: str) -> tuple[int, bool, int, int]:
        is_mentioned = minor == project.python_mentioned and day < released(minor) + _STILL_IN_USE
        distance = numbers(minor)[1] - numbers(usual)[1]
        return sum(_lacks_wheel(need, minor, machine) for need in needs), not is_mentioned, abs(distance), distance

    return sorted(minors, key=badness)


def better_pythons(failure: Failure, current: str, allowed: list[str]) -> list[str]:
    """The Pythons to try next, nearest first, if the failure points at the version of Python itself."""
    wanted, ordered = wanted_python(failure), sorted(allowed, key=numbers)
    if wanted == "newer":
        return [minor for minor in ordered if numbers(minor) > numbers(current)]
    return [minor for minor in reversed(ordered) if wanted == "older" and numbers(minor) < numbers(current)]


def _lacks_wheel(need: Need, minor: str, machine: Machine) -> bool:
    if need.marker or not need.specifier:
        return False
    matching = [row for row in releases.releases(need.name) if allows(public(need.specifier), row.version)]
    with_wheels = [row._replace(linux=tuple(tag for tag in row.linux if tag != "source")) for row in matching]
    return bool(matching) and not any(releases.installable(row, machine.interpreter(minor)) for row in with_wheels)
