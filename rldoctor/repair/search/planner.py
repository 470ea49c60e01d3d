"""The way in to the search: it stands in for the usual planner of a repair, and tells what it found."""

import time
from collections.abc import Callable
from dataclasses import replace

from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.wording import shortened
from rldoctor.diagnose.diagnosis import Diagnosis
from rldoctor.installers.cures import with_commands
from rldoctor.model.findings import Finding, Remedy, repair
from rldoctor.model.packages import Packages
from rldoctor.model.report import Report
from rldoctor.readers.failures.blame import assign_blame
from rldoctor.readers.failures.recognition import recognise
from rldoctor.repair.plan import Plan, make_plan
from rldoctor.repair.search import account
from rldoctor.repair.search.experiment import Result, search
from rldoctor.repair.search.faster import SpeedPlanner
from rldoctor.repair.search.handover import exact_remedy, handover
from rldoctor.repair.search.hypotheses import remedies_of
from rldoctor.repair.search.native_packages import can_be_tried, is_native
from rldoctor.repair.search.trials import describe_changes
from rldoctor.repair.session import Request


def with_search(request: Request, say: Callable[[str], None], budget: float, *, faster: bool = False) -> Request:
    """Return the request, planned by trials of its command. Its report has no error only if the command works."""
    assert request.criteria.command
    line = shell_line(request.criteria.command.words)
    say(f"running `{line}` as a trial; what it writes is thrown away")
    if faster:
        return replace(request, planner=SpeedPlanner(request.criteria.command, say, budget))
    return replace(request, planner=SearchPlanner(request, say, budget))


class SearchPlanner:
    def __init__(self, request: Request, say: Callable[[str], None], budget: float) -> None:
        self._request = request
        self._say = say
        self._time_left = budget
        self._result: Result | None = None
        self._cured: Finding | None = None  # the failure, with the cure that was found as its fix
        self._proof = ""
        self._handover: Finding | None = None  # a cure that was proved, and is the user's to make
        self._python = ""  # its minor release
        self._made_untried: set[Remedy] = set()

    def plan(self, diagnosis: Diagnosis) -> Plan:
        failure = _failure_of_command(diagnosis)
        if failure is None:
            return self._plan_for_working_command(diagnosis)
        if self._cured or self._handover:
            return Plan()
        if failure.stands_alone and not _may_be_cured(diagnosis):
            return Plan()
        if failure.id in self._request.skip:
            return Plan()
        native = _first_native_remedy(failure)
        if native and not can_be_tried(native, diagnosis.snapshot):
            return self._plan_untried(diagnosis, failure, native)
        return self._plan_by_trials(diagnosis, failure)

    def annotate(self, report: Report) -> Report:
        result = self._result
        if result is None:
            return report
        report.fields["search"] = account.as_json(result)
        after_the_failure = sum(finding.stops_command for finding in report.findings)
        if self._cured:
            report.findings = _with_cure(report.findings, self._cured)
            report.closing = f"{self._proof}\n{report.closing}"
        elif self._handover:
            report.findings.insert(after_the_failure, self._handover)
            report.closing = "Nothing was changed. The cure above was proved in a trial, and is yours to make."
        elif not report.ok and not result.lead:
            report.findings.insert(after_the_failure, account.why_no_cure(result, self._python))
            report.closing = "The command still fails, and nothing was changed."
        return report

    def _plan_for_working_command(self, diagnosis: Diagnosis) -> Plan:
        """Plan the repair of what the command does not fail on, such as a GPU that goes unused."""
        if self._cured:
            return Plan()
        wanted = [finding for finding in diagnosis.findings if self._request.wants(finding)]
        return make_plan(diagnosis.snapshot, wanted, self._request.choices)

    def _plan_untried(self, diagnosis: Diagnosis, failure: Finding, remedy: Remedy) -> Plan:
        """Plan a remedy that no trial can prove. It is made, and the repair then asks for the next step."""
        if remedy in self._made_untried:
            return Plan()
        self._made_untried.add(remedy)
        return make_plan(diagnosis.snapshot, [replace(failure, fix=repair("", remedy))])

    def _plan_by_trials(self, diagnosis: Diagnosis, failure: Finding) -> Plan:
        snapshot = diagnosis.snapshot
        command = self._request.criteria.command
        started = time.monotonic()
        assert command
        assert snapshot.run
        assert snapshot.run.failure
        self._python = snapshot.interpreter.minor
        summary = shortened(snapshot.run.failure.summary, 120)
        self._say(f"it fails, so trials follow in a scratch environment: {summary}")
        result = search(diagnosis, command, self._time_left, self._say)
        self._result = result
        self._time_left -= time.monotonic() - started
        self._handover = handover(result, snapshot, command)
        if self._handover:
            return Plan()
        if result.cure:
            plan = result.cure.plan
            packages = Packages.of(snapshot)
            description = f"use {describe_changes(plan, 6)}, with which the command was seen to work"
            fix = repair(description, exact_remedy(plan))
            self._cured = with_commands(replace(failure, fix=fix), snapshot)
            blame = assign_blame(snapshot.run.failure, snapshot.distributions)
            self._proof = account.cause_and_proof(failure, blame, result, packages)
            return replace(plan, targets=[self._cured])
        if result.lead and not result.lead.trial.moves:
            return self._plan_untried(diagnosis, failure, result.lead.remedy)
        if result.lead:  # these moves got the program as far as a fault of the system's, which the next round meets
            return result.lead.trial.plan
        return Plan()


def _failure_of_command(diagnosis: Diagnosis) -> Finding | None:
    for finding in diagnosis.findings:
        if finding.stops_command:
            return finding
    return None


def _first_native_remedy(failure: Finding) -> Remedy | None:
    for remedy in remedies_of(failure):
        if is_native(remedy):
            return remedy
    return None


def _with_cure(findings: list[Finding], cured: Finding) -> list[Finding]:
    """Return the findings, with the cured failure in the place of the plain one."""
    updated = []
    for finding in findings:
        if finding.stops_command and finding.id == cured.id:
            updated.append(cured)
        else:
            updated.append(finding)
    return updated


def _may_be_cured(diagnosis: Diagnosis) -> bool:
    """Return whether a signature prescribes a setting for the failure.

    A circumstance that no package bears on, such as a full GPU, may still have a variable for its cure.
    """
    run = diagnosis.snapshot.run
    if not run or not run.failure or run.failure.obstacle:
        return False
    return any(match.signature.settings for match in recognise(run.failure))
