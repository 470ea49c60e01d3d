"""One plan from all the findings' remedies."""

from collections.abc import Collection
from dataclasses import dataclass, field

from rldoctor.base.text.wording import listed, sentence
from rldoctor.model.findings import Finding, Remedy, merged
from rldoctor.model.requirements import normalised, parsed
from rldoctor.model.snapshot import Snapshot
from rldoctor.model.torch_indexes import torch_index
from rldoctor.repair.choice import Refusal, Versions, all_changes, choose, conda_spec

# The fields of a remedy that `Plan.changes` does not cover, and what a step for each is called.
_OTHER_ACTIONS = {
    "system": "install on the system",
    "conda": "install with conda",
    "delete": "delete",
    "expose": "put on the DLL path",
    "variables": "set in this environment",
}


@dataclass(frozen=True)
class Change:
    name: str
    before: str | None
    after: str | None
    reason: str
    conda_spec: str | None = None  # set if conda is to make it
    url: str | None = None  # set if the wheel is on no index

    @property
    def action(self) -> str:
        if not self.after:
            return "remove"
        if not self.before:
            return "install"
        if self.before == self.after:
            return "reinstall"
        return "replace"

    @property
    def pin(self) -> str:
        """Give the requirement for exactly this release.

        For torch, `==` would also accept a build such as 2.6.0+cpu.
        """
        if self.url:
            return f"{self.name} @ {self.url}"
        if self.name.startswith("torch") and "+" not in str(self.after):
            return f"{self.name}==={self.after}"
        return f"{self.name}=={self.after}"


@dataclass
class Plan:
    remedy: Remedy = field(default_factory=Remedy)
    changes: list[Change] = field(default_factory=list)
    targets: list[Finding] = field(default_factory=list)
    taken: list[Remedy] = field(default_factory=list)  # the one for each target
    declined: list[tuple[Finding, str]] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)  # where it departs from the command that `check` printed

    @property
    def downloads(self) -> list[Change]:
        return [change for change in self.changes if change.after and not change.conda_spec]

    @property
    def effect(self) -> tuple[object, ...]:
        """Two plans with the same effect leave the same environment, whatever was asked for."""
        remedy = self.remedy
        beside_python = frozenset(remedy.system), frozenset(remedy.conda)
        return tuple(self.changes), remedy.delete, beside_python, frozenset(remedy.variables), remedy.virtual_display

    @property
    def conda_specs(self) -> list[str]:
        return [*self.remedy.conda, *(change.conda_spec for change in self.changes if change.conda_spec)]

    @property
    def index(self) -> str | None:
        return torch_index(self.remedy.torch_variant) if self.remedy.torch_variant else None

    def steps(self) -> list[dict[str, str | None]]:
        rows: list[tuple[str | None, ...]] = []
        for part, action in _OTHER_ACTIONS.items():
            for item in getattr(self.remedy, part):
                rows.append((action, item, None, None, self._reason_for(part, item)))
        for change in self.changes:
            action = change.action
            if change.conda_spec:
                action += " with conda"
            rows.append((action, change.name, change.before, change.after, change.reason))
        return [dict(zip(("action", "name", "before", "after", "reason"), row, strict=True)) for row in rows]

    def _reason_for(self, part: str, item: str) -> str:
        """Name the targets that have a remedy with this item in the field `part`."""
        ids = []
        for target in self.targets:
            if target.fix and any(item in getattr(remedy, part) for remedy in target.fix.remedies):
                ids.append(target.id)
        return listed(ids)


def make_plan(
    snapshot: Snapshot, findings: list[Finding], choices: Collection[str] = (), spent: Collection[Remedy] = ()
) -> Plan:
    """Make one plan for all the findings.

    Each finding adds its first remedy that goes with those already chosen. `spent` ones have failed.
    """
    plan = Plan()
    versions: Versions = {}
    reasons: dict[str, str] = {}
    for finding in findings:
        offered = _offered(finding, choices)
        remedies = [remedy for remedy in offered if remedy not in spent]
        if not remedies:
            continue
        choice = choose(snapshot, plan.remedy, versions, remedies)
        if isinstance(choice, Refusal):
            plan.declined.append((finding, choice.reason))
            continue
        if choice.remedy != offered[0]:
            why = "it was tried, and did not hold" if offered[0] in spent else choice.passed_over
            plan.notes.append(_departure(finding, choice.remedy, why or ""))
        plan.remedy = merged(plan.remedy, choice.remedy)
        versions = choice.versions
        plan.taken.append(choice.remedy)
        plan.targets.append(finding)
        for name in [*versions, *plan.remedy.remove, *plan.remedy.reinstall]:
            reasons.setdefault(name, finding.id)
    plan.changes = _changes(snapshot, plan.remedy, versions, reasons)
    return plan


def plan_of(snapshot: Snapshot, finding: Finding, remedy: Remedy, versions: Versions) -> Plan:
    """Make the plan for one finding from versions that are already resolved. None stands for a removal."""
    reasons = dict.fromkeys([*versions, *remedy.remove, *remedy.reinstall], finding.id)
    return Plan(remedy, _changes(snapshot, remedy, versions, reasons), [finding], [remedy])


def _offered(finding: Finding, choices: Collection[str]) -> list[Remedy]:
    """List the remedies that the user chose, and then those that need no choice."""
    if not finding.fix:
        return []
    chosen = []
    automatic = []
    for remedy in finding.fix.remedies:
        if remedy.option is None:
            automatic.append(remedy)
        elif remedy.option in choices:
            chosen.append(remedy)
    return chosen + automatic


def _changes(snapshot: Snapshot, remedy: Remedy, versions: Versions, reasons: dict[str, str]) -> list[Change]:
    installed = snapshot.versions
    urls = {}
    for text in remedy.require:
        need = parsed(text)
        if need:
            urls[normalised(need.name)] = need.url
    changes = []
    for name, after in sorted(all_changes(snapshot, remedy, versions).items()):
        spec = conda_spec(snapshot, name, after)
        changes.append(Change(name, installed.get(name), after, reasons[name], spec, urls.get(name)))
    return changes


def _departure(finding: Finding, taken: Remedy, why: str) -> Finding:
    instead = f"installs {listed(taken.require)}" if taken.require else "takes the next way"
    cause = f"The repair {instead} instead, since the first way is closed: {sentence(why)}"
    return Finding("info", f"The repair of {finding.id} differs from the command shown", cause, id="repair-differs")
