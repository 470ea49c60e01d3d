"""`fix`: diagnose, plan, ask, apply, verify; and roll back if that fails."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from rldoctor.base.text.wording import listed, sentence
from rldoctor.diagnose.diagnosis import Criteria, Diagnosis, examine, judge
from rldoctor.installers.interface import InstallerError
from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, Remedy, advice
from rldoctor.model.report import Report
from rldoctor.model.snapshot import Driver
from rldoctor.repair import saving, verification
from rldoctor.repair.description import Repair, describe_plan, describe_repair
from rldoctor.repair.edits import lost_edits
from rldoctor.repair.errors import DidNotHoldError, RepairError
from rldoctor.repair.journal import Journals
from rldoctor.repair.plan import Plan, make_plan
from rldoctor.repair.relapse import relapses
from rldoctor.repair.transaction import Transaction
from rldoctor.repair.undo import recover

MOST_ROUNDS = 4  # each may uncover a fault that the last one hid


class Planner(Protocol):
    """Another source of plans than the findings' own remedies, such as the search of `fix --run`."""

    def plan(self, diagnosis: Diagnosis) -> Plan:
        """Give the next change to make. It is asked again after each change, until its plan has no targets."""

    def annotate(self, report: Report) -> Report:
        """Give the final report, with the planner's account of how it came to its plan."""


@dataclass(frozen=True)
class Request:
    python: str
    criteria: Criteria
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    break_system_packages: bool = False
    driver: Driver | None = None  # a described one, to repair for another machine
    spent: tuple[Remedy, ...] = ()  # tried already, and taken back
    planner: Planner | None = None
    save: bool = False  # also write the repair into the project's own files

    def wants(self, finding: Finding) -> bool:
        """Say whether the finding is to be repaired.

        Errors and warnings that cost the GPU are repaired; or, with --only, whatever it names.
        """
        if finding.id in self.skip:
            return False
        if self.only:
            return finding.id in self.only
        return finding.calls_for_repair


@dataclass(frozen=True)
class Dialogue:
    """How a repair talks to whoever asked for it. With no `confirm`, it has their consent already."""

    say: Callable[[str], None] = lambda text: None
    confirm: Callable[[Report], bool] | None = None
    choose: Callable[[Finding], str | None] = lambda finding: None


def dry_run(request: Request) -> tuple[Report, Plan, Diagnosis]:
    criteria = request.criteria
    if Journals(request.python).is_anothers_active():
        criteria = replace(criteria, ignore=(*criteria.ignore, "repair-interrupted"))
    diagnosis = examine(request.python, criteria, driver=request.driver)
    if request.save:
        saving.check_can_save(diagnosis.snapshot)
    plan = _plan(diagnosis, request, Dialogue())
    to_save = _to_save(plan, diagnosis, request)
    rehearsal = None
    if request.save:
        rehearsal = saving.rehearse(diagnosis.snapshot, [to_save])
    report = _proposal(diagnosis, plan, rehearsal)
    if plan.targets or report.fields.get("project_changes"):
        if criteria.command:
            how = "the same command with --apply"
        elif request.save:
            how = "`rldoctor fix --apply --save`"
        else:
            how = "`rldoctor fix --apply`"
        report.closing += f" Nothing was changed: {how} carries this out."
    return _annotated(report, request), plan, diagnosis


def apply(request: Request, dialogue: Dialogue) -> Report:
    journals = Journals(request.python)
    try:
        with journals.locked():
            if journals.active.exists():
                question = Report([], closing="An interrupted repair must be undone first.")
                if dialogue.confirm and not dialogue.confirm(question):
                    raise RepairError("an earlier repair was interrupted, and must be undone first")
                dialogue.say("an earlier repair was interrupted; restoring the environment first")
                dialogue.say(recover(journals))
            return _annotated(_repair(request, dialogue, journals), request)
    except RepairError as error:
        return Report([_failure(str(error))], fields={"applied": False, "plan": []})


def _annotated(report: Report, request: Request) -> Report:
    if request.planner:
        return request.planner.annotate(report)
    if not request.criteria.command:
        report.closing += '\nYour own program was not run: `rldoctor fix --run "python train.py"` lets it be the judge.'
    return report


def _proposal(diagnosis: Diagnosis, plan: Plan, rehearsal: saving.Saving | None, *, sized: bool = True) -> Report:
    report = describe_plan(diagnosis, plan, sized=sized)
    report.findings += relapses([plan], diagnosis.snapshot, will_save=bool(rehearsal and not rehearsal.failure))
    if rehearsal:
        return rehearsal.added_to(report)
    return report


def _to_save(plan: Plan, diagnosis: Diagnosis, request: Request) -> Plan:
    """Give the plan that --save is about.

    With nothing left to repair, that is the repair that was made last.
    """
    if plan.targets or not request.save:
        return plan
    return saving.earlier_repair(Journals(request.python), diagnosis.snapshot)


def _repair(request: Request, dialogue: Dialogue, journals: Journals) -> Report:
    before = examine(request.python, request.criteria, driver=request.driver)
    if request.save:
        saving.check_can_save(before.snapshot)
    plan = _plan(before, request, dialogue)
    to_save = _to_save(plan, before, request)
    if not plan.targets and not to_save.changes:
        return _proposal(before, plan, None, sized=False)
    shown = None
    if request.save and dialogue.confirm:
        shown = saving.rehearse(before.snapshot, [to_save])
    has_work = plan.targets or not shown or shown.diffs or shown.failure
    if dialogue.confirm and has_work and not dialogue.confirm(_proposal(before, plan, shown)):
        return replace(_proposal(before, plan, None, sized=False), closing="Nothing was changed.")
    transaction = Transaction(journals, before.snapshot, dialogue.say)
    repair = None
    plans = [to_save]
    saved = None
    try:
        if plan.targets:
            repair = _rounds(transaction, before, plan, request, dialogue)
            plans = repair.done
        if request.save:
            saved = saving.save(transaction, before.snapshot, plans, shown, dialogue.confirm)
        transaction.commit()
    except BaseException as error:
        dialogue.say("restoring the environment")
        transaction.roll_back()
        if not isinstance(error, RepairError | InstallerError | OSError):
            raise
        if isinstance(error, DidNotHoldError):
            retry = _another_way(before, plan, request)
            if retry:
                dialogue.say(f"{error}; trying another way")
                return _repair(retry, dialogue, journals)
        return _describe_rollback(before, plan, error, transaction.journal.system)
    if repair:
        report = describe_repair(repair)
    else:
        report = describe_plan(before, plan, sized=False)
    report.findings += relapses(plans, before.snapshot)
    if saved:
        return saved.added_to(report)
    return report


def _describe_rollback(before: Diagnosis, plan: Plan, error: BaseException, system_packages: list[str]) -> Report:
    report = describe_plan(before, plan, sized=False)
    closing = "The environment is as it was."
    if system_packages:
        closing += f" The system packages {listed(system_packages)} may remain."
    return replace(report, findings=[_failure(str(error)), *report.findings], closing=closing)


def _another_way(before: Diagnosis, plan: Plan, request: Request) -> Request | None:
    """Give a request that passes over the remedies that did not hold, if that is worth trying.

    It is tried once, and only if every finding that had a choice of remedies still has one that resolves.
    """
    if request.planner:  # it has tried the alternatives itself
        return None
    spent = []
    for target, remedy in zip(plan.targets, plan.taken, strict=True):
        if target.fix and len(target.fix.remedies) > 1:
            spent.append(remedy)
    if not spent or request.spent:
        return None
    retry = replace(request, spent=tuple(spent))
    if len(_plan(before, retry, Dialogue()).targets) != len(plan.targets):
        return None
    return retry


def _rounds(transaction: Transaction, before: Diagnosis, plan: Plan, request: Request, dialogue: Dialogue) -> Repair:
    """Carry out the plan and those that follow from it, or raise DidNotHoldError."""
    criteria = replace(request.criteria, ignore=(*request.criteria.ignore, "repair-interrupted"))
    run = before.snapshot.run
    if criteria.command and run and not run.works:
        criteria = replace(criteria, command=replace(criteria.command, earlier_failure=run))
    current = before
    plans = [plan]
    targets: list[Finding] = []
    edits: list[Finding] = []
    for round_number in range(1, MOST_ROUNDS + 1):
        edits += lost_edits(plans[-1], current.snapshot)
        transaction.carry_out(plans[-1], current.snapshot)
        dialogue.say("checking again")
        current = examine(request.python, criteria, driver=before.snapshot.driver)
        targets += plans[-1].targets
        survivor = verification.survivor(targets, current)
        if survivor:
            raise DidNotHoldError(f"the repair did not cure {survivor.id}: {survivor.title}")
        following = Plan()
        if round_number < MOST_ROUNDS:
            following = _plan(current, request, dialogue)
        if following.targets and dialogue.confirm and not dialogue.confirm(describe_plan(current, following)):
            following = Plan()
        plans.append(following)
        if not following.targets:
            break
    everything = Criteria(require_gpu=criteria.require_gpu, ignore=("repair-interrupted",))
    harm = verification.harm(judge(before.snapshot, everything), judge(current.snapshot, everything))
    if harm:
        raise DidNotHoldError(f"the repair was taken back, because {harm}")
    return Repair(before, current, done=plans[:-1], remaining=plans[-1], lost_edits=edits)


def _plan(diagnosis: Diagnosis, request: Request, dialogue: Dialogue) -> Plan:
    if request.planner and not _refusal(diagnosis, request):
        return request.planner.plan(diagnosis)
    wanted = []
    for finding in diagnosis.findings:
        if request.wants(finding) and finding.fix and finding.fix.remedies:
            wanted.append(finding)
    if wanted:
        refusal = _refusal(diagnosis, request)
        if refusal:
            return _plan_for_system_only(diagnosis, wanted, refusal)
    return make_plan(diagnosis.snapshot, wanted, _choices(wanted, request, dialogue), request.spent)


def _plan_for_system_only(diagnosis: Diagnosis, wanted: list[Finding], refusal: str) -> Plan:
    """Plan the cures that are system packages, and decline the rest, since the environment may not be changed."""
    system_only = [finding for finding in wanted if finding.fix and finding.fix.remedies[0].system]
    plan = make_plan(diagnosis.snapshot, system_only)
    plan.declined += [(finding, refusal) for finding in wanted if finding not in system_only]
    return plan


def _choices(wanted: list[Finding], request: Request, dialogue: Dialogue) -> list[str]:
    """Give the request's choices, and ask about each finding that they leave undecided."""
    choices = list(request.choices)
    for finding in wanted:
        fix = finding.fix
        if fix and not fix.automatic and set(fix.options).isdisjoint(request.choices):
            answer = dialogue.choose(finding)
            if answer:
                choices.append(answer)
    return choices


def _refusal(diagnosis: Diagnosis, request: Request) -> str | None:
    """Say why this environment may not be changed, if there is a reason."""
    python = diagnosis.snapshot.interpreter
    if numbers(python.version) < (3, 6):
        return "repairs need Python 3.6 or later; the commands above do the same by hand"
    if python.externally_managed and not request.break_system_packages:
        return "this Python belongs to the system's package manager; use a venv, or pass --break-system-packages"
    if not os.access(python.site[0], os.W_OK):
        return f"you may not write to {python.site[0]}"
    return None


def _failure(reason: str) -> Finding:
    fix = advice("put that right and try again, or leave a finding out with --skip ID")
    return Finding("error", "The repair failed", sentence(reason), fix, id="repair-failed")
