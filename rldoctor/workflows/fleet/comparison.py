"""`diff` says how snapshots differ, with what matters first."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.diagnosis import Criteria, describe_gpus, judge
from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import Library, table
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report, Table
from rldoctor.model.snapshot import Snapshot

_VARYING = ("PATH", "SLURM_", "DISPLAY", "WAYLAND_")  # these differ between any two shells
_MOST_COLUMNS = 4
_MOST_ROWS = 40
_PACKAGE = "package "  # begins the name of each fact that is a package's version
Facts = dict[str, str]


class _Rank(IntEnum):
    """Differences are listed in this order."""

    MACHINE = auto()
    NAMED_BY_A_FINDING = auto()
    RL_STACK = auto()
    OTHER_PACKAGE = auto()


@dataclass
class _Group:
    """The snapshots in a group have the same facts and the same findings."""

    facts: Facts
    findings: list[Finding]
    members: list[str] = field(default_factory=list)


@dataclass
class _Occurrence:
    finding: Finding
    members: list[str] = field(default_factory=list)  # the snapshots that have it


def facts_of(snapshot: Snapshot) -> Facts:
    python = snapshot.interpreter
    driver = snapshot.driver
    facts = {
        "GPUs": describe_gpus(driver).partition(", driver")[0],
        "driver": driver.version or "none",
        "Python": f"{python.version} on {python.platform}",
        "system": snapshot.host.system,
    }
    for build in snapshot.builds:
        facts[f"{build.framework} build"] = " ".join(part for part in (build.accelerator, build.cuda) if part)
        for loaded in build.libraries:
            facts[f"{build.framework}'s {loaded.library}"] = loaded.version or loaded.via or "not found"
    for name, value in snapshot.variables.items():
        if not name.startswith(_VARYING):
            facts[f"${name}"] = value
    for distribution in reversed(snapshot.distributions):  # of two with one name, the first counts
        facts[_PACKAGE + distribution.name] = distribution.version
    return facts


def compare(snapshots: Iterable[tuple[str, Snapshot]], criteria: Criteria, *, noun: str = "snapshot") -> Report:
    """Set each named snapshot against the largest group of identical ones, or else against the first."""
    groups = _grouped(snapshots, criteria)
    total = sum(len(group.members) for group in groups)
    occurrences = _occurrences(groups)
    occurrences.sort(key=lambda found: (len(found.members) == total, found.finding.severity != "error"))
    blamed: set[str] = set()
    for occurrence in occurrences:
        if len(occurrence.members) < total:
            blamed.update(occurrence.finding.packages)
    differing = _differing(groups, blamed)
    return Report(
        [_placed(occurrence, total) for occurrence in occurrences],
        fields={
            "groups": [{"members": group.members} for group in groups],
            "differences": [_difference(name, groups) for name in differing],
        },
        tables=[_table(differing, groups)] if differing else [],
        closing=_closing(groups, len(differing), counted(total, noun)),
    )


def _grouped(snapshots: Iterable[tuple[str, Snapshot]], criteria: Criteria) -> list[_Group]:
    """Group the snapshots that are alike, with the largest group first."""
    groups: dict[object, _Group] = {}
    for name, snapshot in snapshots:
        facts = facts_of(snapshot)
        findings = [finding for finding in judge(snapshot, criteria).findings if finding.severity != "info"]
        likeness = (frozenset(facts.items()), tuple((finding.id, finding.title) for finding in findings))
        groups.setdefault(likeness, _Group(facts, findings)).members.append(name)
    return sorted(groups.values(), key=lambda group: -len(group.members))


def _occurrences(groups: list[_Group]) -> list[_Occurrence]:
    found: dict[tuple[str, str], _Occurrence] = {}
    for group in groups:
        for finding in group.findings:
            found.setdefault((finding.id, finding.title), _Occurrence(finding)).members.extend(group.members)
    return list(found.values())


def _placed(occurrence: _Occurrence, total: int) -> Finding:
    if len(occurrence.members) == total:
        where = "everywhere"
    else:
        where = f"only in {listed(occurrence.members, 3)}"
    return replace(occurrence.finding, title=f"{occurrence.finding.title} ({where})")


def _differing(groups: list[_Group], blamed: set[str]) -> list[str]:
    """Name the facts that are not the same in every group."""
    stack = {row.distribution for row in table(Library)} | {"jaxlib", "protobuf", "setuptools"}

    def rank(name: str) -> _Rank:
        package = name.removeprefix(_PACKAGE)
        if package == name:
            return _Rank.MACHINE
        if package in blamed:
            return _Rank.NAMED_BY_A_FINDING
        if family(package) in stack or package.startswith(("nvidia-", "jax-")):
            return _Rank.RL_STACK
        return _Rank.OTHER_PACKAGE

    all_facts: Facts = {}
    for group in groups:
        all_facts.update(group.facts)
    differing = []
    for name in all_facts:
        values = {group.facts.get(name) for group in groups}
        if len(values) > 1:
            differing.append(name)
    return sorted(differing, key=rank)


def _difference(name: str, groups: list[_Group]) -> dict[str, object]:
    """Give the first group's value, and say who has another."""
    usual = groups[0].facts.get(name)
    others: dict[str | None, list[str]] = defaultdict(list)
    for group in groups:
        if group.facts.get(name) != usual:
            others[group.facts.get(name)] += group.members
    return {
        "name": name,
        "usual": usual,
        "others": [{"value": value, "members": members} for value, members in others.items()],
    }


def _table(differing: list[str], groups: list[_Group]) -> Table:
    shown = groups[:_MOST_COLUMNS]
    header = ["", *(listed(group.members, 2) for group in shown)]
    rows = [header]
    for name in differing[:_MOST_ROWS]:
        values = [group.facts.get(name, "-") for group in shown]
        rows.append([name.removeprefix(_PACKAGE), *values])
    return rows


def _closing(groups: list[_Group], differences: int, examined: str) -> str:
    if len(groups) < 2:
        return f"{examined}, all alike."
    closing = f"{examined}, {counted(differences, 'difference')}."
    odd = []
    for group in groups[1:]:
        odd += group.members
    if len(groups[0].members) + len(odd) > 2:
        closing += f" The odd ones: {listed(odd, 8)}."
    if differences > _MOST_ROWS or len(groups) > _MOST_COLUMNS:
        closing += " --format json has the rest."
    return closing
