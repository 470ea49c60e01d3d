"""What the table of releases says of a package."""

import re
from collections import defaultdict
from functools import cache

from packaging.requirements import Requirement

from rldoctor.hardware.frameworks.torch import COMPANIONS, companion_releases
from rldoctor.matrices.lookup import family, numbers
from rldoctor.matrices.tables import Release, table
from rldoctor.model.requirements import allows, applies, is_version, parsed, public
from rldoctor.model.snapshot import Interpreter


@cache
def _by_package() -> dict[str, list[Release]]:
    rows = defaultdict(list)
    for row in reversed(table(Release)):
        rows[row.package].append(row)
    return dict(rows)


def releases(package: str) -> list[Release]:
    """Return the package's rows, newest first."""
    return _by_package().get(package, [])


def release(package: str, version: str) -> Release | None:
    if not is_version(version):
        return None
    for row in releases(package):
        # The major number is compared first only because that is quick.
        if numbers(row.version)[:1] == numbers(public(version))[:1] and allows(f"=={public(version)}", row.version):
            return row
    return None


def requirements(package: str, version: str, python: Interpreter) -> list[Requirement]:
    """Return what a release requires, as far as the table says."""
    lines = _recorded_requirements(package, version).split(" | ")
    if package in COMPANIONS and not any(lines):
        torches = {row.release for row in companion_releases(package).get(public(version), [])}
        lines = [f"torch=={torches.pop()}"] if len(torches) == 1 else []
    return [need for need in map(parsed, lines) if need and applies(need, python.markers)]


def _recorded_requirements(package: str, version: str) -> str:
    """Return the table's cell of requirements. A stand-in has those of its family's release."""
    for name in (package, family(package)):
        row = release(name, version)
        if row and row.requires:
            return row.requires
    return ""


def installable(row: Release, python: Interpreter) -> bool:
    """Tell whether it has a wheel for that Python, or only ever had source."""
    return _has_wheel(row, python.version, python.platform)


def _has_wheel(row: Release, python: str, platform: str) -> bool:
    if not allows(row.requires_python, python):
        return False
    if platform == "darwin":
        return True  # the table has no column for it
    tags = row.windows if platform == "win32" else row.linux
    ours = numbers(python)[:2]
    for tag in tags:
        if tag == "source" and "source" in row.linux:
            return True
        if tag.startswith(f"py{ours[0]}"):
            return True
        version = _python_of_tag(tag)
        if version == ours or (tag.endswith("+") and version <= ours):
            return True
    return False


def _python_of_tag(tag: str) -> tuple[int, ...]:
    """Return (3, 10) for cp310 or cp310+, and () for a tag that names no Python."""
    if not tag[2:3].isdigit():
        return ()
    return int(tag[2]), int(tag[3:].rstrip("+") or 0)


def candidates(package: str, specifier: str, python: Interpreter) -> list[Release]:
    """Return the releases that an installer could choose, newest first. A build's tag in the specifier is ignored."""
    return list(_candidates(package, re.sub(r"\+[\w.]+", "", specifier), python.version, python.platform))


@cache
def _candidates(package: str, specifier: str, python: str, platform: str) -> tuple[Release, ...]:
    rows = []
    for row in releases(package):
        if "yanked" not in row.linux and _has_wheel(row, python, platform) and allows(specifier, row.version):
            rows.append(row)
    return tuple(rows)


def is_missing(package: str, version: str) -> bool:
    """Tell whether PyPI is known to lack a release. One that may have come out since the table was made is not."""
    if release(package, version) or not re.fullmatch(r"[\d.]+", version):
        return False
    wanted = numbers(version)
    known = [numbers(row.version) for row in releases(package)]
    is_before_oldest = wanted < known[-1]
    has_later_patch = any(other[:2] == wanted[:2] and other > wanted for other in known)
    return is_before_oldest or has_later_patch
