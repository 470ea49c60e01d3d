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
    """List the minor releases that suit the project, best first.

    The best has wheels of the pins. Then comes the one that the project mentions, and then those of its day.
    """
    day = day or date.today()
    usual = _usual_python(day)

    def badness(minor: str) -> tuple[int, bool, int, int]:
        missing_wheels = sum(_lacks_wheel(need, minor, machine) for need in needs)
        is_mentioned = minor == project.python_mentioned and day < released(minor) + _STILL_IN_USE
        distance = numbers(minor)[1] - numbers(usual)[1]
        return missing_wheels, not is_mentioned, abs(distance), distance

    return sorted(_allowed_pythons(project), key=badness)


def _usual_python(day: date) -> str:
    """Return the newest minor release that was in common use on that day."""
    in_use = [minor for minor in every_python() if released(minor) + _UNTIL_IN_COMMON_USE <= day]
    return max(in_use, key=numbers, default="3.6")


def _allowed_pythons(project: Project) -> list[str]:
    """List the minor releases within the project's limits. A limit that would leave none is ignored."""
    limits = [project.python]
    for ceiling in project.ceilings:
        if ceiling.package == "python":
            limits.append(f"<{ceiling.removed_in}")
    minors = every_python()
    for limit in limits:
        within = [minor for minor in minors if _allows_some_patch(limit, minor)]
        if within:
            minors = within
    return minors


def _allows_some_patch(limit: str, minor: str) -> bool:
    return any(allows(limit, f"{minor}.{patch}") for patch in range(30))


def better_pythons(failure: Failure, current: str, allowed: list[str]) -> list[str]:
    """List the Pythons to try next, nearest first, if the failure points at the version of Python itself."""
    wanted = wanted_python(failure)
    ordered = sorted(allowed, key=numbers)
    if wanted == "newer":
        return [minor for minor in ordered if numbers(minor) > numbers(current)]
    if wanted == "older":
        return [minor for minor in reversed(ordered) if numbers(minor) < numbers(current)]
    return []


def _lacks_wheel(need: Need, minor: str, machine: Machine) -> bool:
    """Say whether releases are known that meet the need, and none has a wheel for this Python."""
    if need.marker or not need.specifier:
        return False
    matching = [row for row in releases.releases(need.name) if allows(public(need.specifier), row.version)]
    if not matching:
        return False
    for row in matching:
        wheel_tags = tuple(tag for tag in row.linux if tag != "source")
        if releases.installable(row._replace(linux=wheel_tags), machine.interpreter(minor)):
            return False
    return True
