"""What releases are known to need beyond what their metadata says."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from packaging.requirements import Requirement

from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import Conflict, table
from rldoctor.model.evidence import is_overruled, needs_in_files
from rldoctor.model.requirements import allows, applies, covers, parsed
from rldoctor.model.snapshot import Distribution


class KnownNeed(NamedTuple):
    distribution: str
    requirement: Requirement
    row: Conflict


def known_needs(versions: Mapping[str, str], markers: Mapping[str, str]) -> Iterator[KnownNeed]:
    """The rows of conflicts.csv that apply to these distributions' versions. A row holds for a whole family."""
    members: dict[str, list[str]] = {}
    for distribution in versions:
        members.setdefault(family(distribution), []).append(distribution)
    for row in table(Conflict):
        name = next((name for name in members.get(row.package, []) if covers(row.versions, versions[name])), None)
        if name and (need := parsed(row.needs)) and applies(need, markers):
            yield KnownNeed(name, need, row)


def unstated_needs(distribution: Distribution, markers: Mapping[str, str]) -> list[Requirement]:
    """List what it cannot work without and does not declare: by its own files first, and then by the table."""
    known = known_needs({distribution.name: distribution.version}, markers)
    listed = [
        need for _, need, row in known if row.severity == "error" and not is_overruled(row, need.name, distribution)
    ]
    return [*filter(None, map(parsed, needs_in_files(distribution))), *listed]


def can_both_hold(first: str, second: str) -> bool:
    """Tell whether any version meets both specifiers. If one does, so does one at a bound or just above it."""
    bounds = re.findall(r"\d+(?:\.\d+)*", f"0 {first} {second}")
    exact = re.findall(r"==\s*([\w.+]*\w)(?![\w.*])", f"{first},{second}")
    trials = [*exact, *bounds, *(f"{bound}.0.0.0.1" for bound in bounds)]
    return any(allows(first, trial) and allows(second, trial) for trial in trials)
