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
_MOST_COLUMNS, _MOST_ROWS = 4, 40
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
    python, driver = snapshot.interpreter, snapshot.driver
    facts = {
        "GPUs": describe_gpus(driver).partition(", driver")[0],
        "driver": driver.version or "none",
        "Python": f"{python.version} on {python.platform}",
        "system": snapshot.host.system,
    }
    for build in snapshot.builds:
        facts[f"{build.framework} build"] = " ".join(filter(None, [build.accelerator, build.cuda]))
        for each in build.libraries:
            facts[f"{build.framework}'s {each.library}"] = each.version or each.via or "not found"
    facts |= {f"${name}": value for name, value in snapshot.variables.items() if not name.startswith(_VARYING)}
    return facts | {_PACKAGE + each.name: each.version for each in reversed(snapshot.distributions)}


def compare(snapshots: Iterable[tuple[str, Snapshot]], criteria: Criteria, *, noun: str = "snapshot") -> Report:
    """Set each named snapshot against the largest group of identical ones, or else against the first."""
    groups = _grouped(snapshots, criteria)
    total = sum(len(group.members) for group in groups)
    occurrences = _occurrences(groups)
    occurrences.sort(key=lambda each: (len(each.members) == total, each.finding.severity != "error"))
    blamed = {name for each in occurrences if len(each.members) < total for name in each.finding.packages}
    differing = _differing(groups, blamed)
    return Report(
        [_placed(each, total) for each in occurrences],
        fields={
            "groups": [{"members": group.members} for group in groups],
            "differences": [_difference(name, groups) for name in differing],
        },
        tables=[_table(differing, groups)] if differing else [],
        closing=_closing(groups, len(differing), counted(total, noun)),
    )


def _grouped(snapshots: Iterable[tuple[str, Snapshot]], criteria: Criteria) -> list[_Group]:
    """The largest group comes first."""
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
    where = "everywhere" if len(occurrence.members) == total else f"only in {listed(occurrence.members, 3)}"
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
        in_stack = family(package) in stack or package.startswith(("nvidia-", "jax-"))
        return _Rank.RL_STACK if in_stack else _Rank.OTHER_PACKAGE

    names = dict.fromkeys(name for group in groups for name in group.facts)
    return sorted((name for name in names if len({group.facts.get(name) for group in groups}) > 1), key=rank)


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
    rows = [[name.removeprefix(_PACKAGE), *(group.facts.get(name, "-") for group in shown)] for name in differing]
    return [header, *rows[:_MOST_ROWS]]


def _closing(groups: list[_Group], differences: int, examined: str) -> str:
    if len(groups) < 2:
        return f"{examined}, all alike."
    closing = f"{examined}, {counted(differences, 'difference')}."
    odd = [name for group in groups[1:] for name in group.members]
    if len(groups[0].members) + len(odd) > 2:
        closing += f" The odd ones: {listed(odd, 8)}."
    if differences > _MOST_ROWS or len(groups) > _MOST_COLUMNS:
        closing += " --format json has the rest."
    return closing
