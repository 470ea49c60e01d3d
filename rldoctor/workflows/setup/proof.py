"""Proving the new environment by running the project, and handing a failure to the search."""

from dataclasses import dataclass, field, replace

from rldoctor.diagnose.diagnosis import Criteria, Diagnosis, examine
from rldoctor.diagnose.trial.running import run_trial
from rldoctor.matrices.lookup import distribution_of
from rldoctor.model.failure import Command, Failure, Run
from rldoctor.model.findings import Finding
from rldoctor.model.project import Need, Project
from rldoctor.model.snapshot import Driver
from rldoctor.readers.failures.blame import assign_blame
from rldoctor.readers.failures.providers import may_provide
from rldoctor.repair import session
from rldoctor.repair.search.planner import with_search
from rldoctor.workflows.setup.own_code import is_package
from rldoctor.workflows.setup.plan import Plan

_SECONDS_TO_IMPORT = 600
# The set-up reports its own departures from the project's files, and a repair must not take them back.
_REPORTED_ALREADY = (
    "project-requirement-missing",
    "project-requirement-conflict",
    "project-python-mismatch",
    "project-import-missing",
    "project-not-read",
    "foreign-pip",
)


@dataclass(frozen=True)
class FirstRun:
    diagnosis: Diagnosis
    run: Run
    described: Driver | None  # the card and driver that the user named, in place of this machine's

    @property
    def failure(self) -> Failure | None:
        return self.run.failure


@dataclass(frozen=True)
class Proof:
    works: bool
    findings: list[Finding]
    steps: list[dict[str, str | None]] = field(default_factory=list)  # that the search took
    run: Run | None = None  # the last one


def proving_command(plan: Plan) -> Command:
    """The user's own, or else one that imports all that the program does as it starts."""
    if plan.command:
        return plan.command
    project = plan.project
    modules = [each.module for each in project.imports if each.reach == "required"]
    modules = modules or [
        each.module for each in project.imports if any(n.provides(each.module) for n in plan.needs.wanted)
    ]
    modules += project.packages if is_package(project) else []
    code = "; ".join(f"import {module}" for module in modules) or "pass"
    return Command(("python", "-c", code), _SECONDS_TO_IMPORT, project.folder)


def first_run(plan: Plan, python: str, described: Driver | None) -> FirstRun:
    """The files are read and the command is run, but no library is probed: the command is the better probe."""
    diagnosis = examine(python, Criteria(static=True, ignore=_REPORTED_ALREADY), driver=described)
    snapshot = diagnosis.snapshot
    run = run_trial(proving_command(plan), snapshot.interpreter, snapshot.distributions)
    return FirstRun(diagnosis, run, described)


def prove(plan: Plan, first: FirstRun, lacking: list[str], dialogue: session.Dialogue, budget: float) -> Proof:
    """`lacking` names the packages that could not be had, for which no search can make up."""
    diagnosis, failure, described = first.diagnosis, first.failure, first.described
    command, python = proving_command(plan), diagnosis.snapshot.interpreter.executable
    gpu_can_be_won = any(
        each.costs_gpu and each.calls_for_repair and each.fix and each.fix.automatic for each in diagnosis.findings
    )
    if not failure and not gpu_can_be_won:
        return Proof(True, _beside_a_working_run(diagnosis.findings), run=first.run)
    if failure and (name := _lacks_one_of(failure, diagnosis, lacking)):
        title = f"The project cannot run without {name}"
        evidence = tuple(failure.output.splitlines()[-8:])
        fix = plan.steering.again(f"name a source or a release of {name} that can be had", "--with", name)
        return Proof(
            False, [Finding("error", title, f"{failure.summary}.", fix, evidence, id="setup-failed")], run=first.run
        )
    if failure and (linked := _linked_repository(failure, diagnosis, plan.project)):
        cause = f"{failure.summary}. {linked.place} links {linked.source}, whose name suggests that it has that module."
        fix = plan.steering.again("if you trust that repository, install it too", "--with", f"git+{linked.source}")
        finding = Finding("error", "The project needs a second repository", cause, fix, id="setup-failed")
        return Proof(False, [finding], run=first.run)

    dialogue.say(f"{failure.summary}; searching for a cure" if failure else "making the GPU usable")
    static = bool(described and described.gpus)  # what runs here says nothing about a described card
    criteria = Criteria(static, ignore=_REPORTED_ALREADY, command=command, project=_as_settled(plan, lacking))
    request = with_search(session.Request(python, criteria, driver=described), dialogue.say, budget)
    report = session.apply(request, dialogue)
    steps = report.fields["plan"] if report.fields.get("applied") else []
    run = report.snapshot.run if report.snapshot and report.snapshot.run else first.run
    works = run.works
    return Proof(works, _beside_a_working_run(report.findings) if works else report.findings, steps, run)


def _lacks_one_of(failure: Failure, diagnosis: Diagnosis, lacking: list[str]) -> str | None:
    module = assign_blame(failure, diagnosis.snapshot.distributions).absent_module
    for name in lacking:
        if module and Need(name).provides(module):
            return name
    return None


def _linked_repository(failure: Failure, diagnosis: Diagnosis, project: Project) -> Need | None:
    module = assign_blame(failure, diagnosis.snapshot.distributions).absent_module
    if not module or distribution_of(module):
        return None
    return next((link for link in project.links if may_provide(link.name, module)), None)


def _as_settled(plan: Plan, lacking: list[str]) -> Project:
    kept = [need for need in plan.project.needs if need.name not in lacking and not plan.steering.overrules(need)]
    return replace(plan.project, named=False, needs=[*kept, *plan.steering.added], is_being_set_up=True)


def _beside_a_working_run(findings: list[Finding]) -> list[Finding]:
    """The program is the judge, so only an error that costs the GPU stays an error."""
    return [
        replace(each, severity="warning") if each.severity == "error" and not each.costs_gpu else each
        for each in findings
    ]
