"""The report of a plan, and of a repair that was made."""

from dataclasses import dataclass, replace

from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.diagnosis import Diagnosis
from rldoctor.installers.download_size import download_bytes
from rldoctor.installers.resolver import Target
from rldoctor.installers.system import needs_sudo
from rldoctor.installers.uv import Sources
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.edits import lost_edits
from rldoctor.repair.plan import Plan
from rldoctor.repair.script import as_commands


@dataclass(frozen=True)
class Repair:
    """A repair that was made, and that held."""

    before: Diagnosis
    after: Diagnosis
    done: list[Plan]  # one for each round
    remaining: Plan  # it has no targets, but may have declined some findings
    lost_edits: list[Finding]


def describe_plan(diagnosis: Diagnosis, plan: Plan, *, sized: bool = True) -> Report:
    """Report the findings with the plan for them. `sized` asks the index how large the download is."""
    report = diagnosis.report()
    steps = plan.steps()
    snapshot = diagnosis.snapshot
    size = _download_bytes(plan, snapshot) if sized else None
    report.findings = [*report.findings, *_declined(plan), *lost_edits(plan, snapshot)]
    report.fields |= {"applied": False, "plan": steps, "commands": as_commands(plan, snapshot), "download_bytes": size}
    if plan.targets:
        return replace(report, tables=[_table(steps)], closing=_cost(plan, size))
    return replace(report, closing=_why_no_plan(diagnosis.findings, plan) or report.closing)


def describe_repair(repair: Repair) -> Report:
    report = repair.after.report()
    report.findings = [*report.findings, *_declined(repair.remaining), *repair.lost_edits]
    steps: list[dict[str, str | None]] = []
    cured: list[str] = []
    system_packages: list[str] = []
    for plan in repair.done:
        steps += plan.steps()
        cured += [target.id for target in plan.targets]
        system_packages += plan.remedy.system
    report.fields |= {"applied": True, "plan": steps, "repaired": cured}
    if len(steps) <= len(system_packages):
        undo = ""
    elif system_packages:
        undo = " `rldoctor undo` takes it back, but for the system packages."
    else:
        undo = " `rldoctor undo` takes it back."
    closing = f"Repaired {listed(cured)}.{undo} {report.closing}"
    return replace(report, tables=[_table(steps)], closing=closing)


def _cost(plan: Plan, size: int | None) -> str:
    text = counted(len(plan.steps()), "step")
    if size:
        text += f"; up to {max(size / 1e6, 0.1):,.1f} MB to download"
    elif plan.downloads:
        text += "; the index does not state the download's size"
    if plan.remedy.system and needs_sudo():
        text += ". System packages are installed with sudo, and undo leaves them"
    return f"{text}."


def _why_no_plan(findings: list[Finding], plan: Plan) -> str | None:
    """Explain why nothing is planned, or give None if there is no problem to explain."""
    options: list[str] = []
    for finding in findings:
        if finding.fix and finding.calls_for_repair:
            options += finding.fix.options
    if options:
        return f"This needs your decision: add --choose with {' or '.join(map(repr, options))}."
    problems = [finding for finding in findings if finding.severity in ("error", "warning")]
    if not problems:
        return None
    declined = [finding for finding, _ in plan.declined]
    reasons = dict.fromkeys(_why_not_repaired(finding, declined=finding in declined) for finding in problems)
    return f"Nothing to repair automatically. {' '.join(reasons)}"


def _why_not_repaired(finding: Finding, *, declined: bool) -> str:
    if declined:
        return f"The repair of {finding.id} could not be planned, for the reason above."
    if not finding.fix:
        return f"No cure is known for {finding.id}."
    if finding.fix.remedies and finding.calls_for_repair:
        return f"--only or --skip left out {finding.id}."
    if finding.fix.remedies:
        return f"{finding.id} is a warning, and is repaired only when asked for: --only {finding.id}."
    if any(symptom.fix and symptom.fix.remedies for symptom in finding.symptoms):
        return f"{finding.id} comes before its symptoms, and its cure is yours to make."
    if finding.fix.commands:
        return f"The command for {finding.id} is yours to run, since rldoctor could not verify it or take it back."
    return f"The cure for {finding.id} is not a change of packages that rldoctor can work out, so it is yours to make."


def _table(steps: list[dict[str, str | None]]) -> list[list[str]]:
    rows = [["Step", "What", "Before", "After", "For"]]
    for step in steps:
        rows.append([value or "" for value in step.values()])
    return rows


def _declined(plan: Plan) -> list[Finding]:
    warnings = []
    for finding, why in plan.declined:
        warnings.append(Finding("warning", f"No repair was found for {finding.id}", why, id="repair-not-planned"))
    return warnings


def _download_bytes(plan: Plan, snapshot: Snapshot) -> int | None:
    target = Target(snapshot.interpreter.executable, snapshot.interpreter.prefix)
    pins = [change.pin for change in plan.downloads]
    return download_bytes(pins, target, Sources(torch_variant=plan.remedy.torch_variant))
