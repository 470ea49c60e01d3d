"""Proving the new environment by running the project, and handing a failure to the search."""

from dataclasses import dataclass, field, replace

from rldoctor.base.system import processes
from rldoctor.diagnose.diagnosis import Criteria, Diagnosis, examine
from rldoctor.diagnose.trial.display import line_with_display
from rldoctor.diagnose.trial.running import run_trial
from rldoctor.matrices.lookup import distribution_of
from rldoctor.model.failure import Command, Failure, Run
from rldoctor.model.findings import Finding, advice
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
    """Return the user's own command, or else one that imports all that the program does as it starts."""
    if plan.command:
        return plan.command
    project = plan.project
    modules = [imported.module for imported in project.imports if imported.reach == "required"]
    if not modules:
        for imported in project.imports:
            if any(need.provides(imported.module) for need in plan.needs.wanted):
                modules.append(imported.module)
    if is_package(project):
        modules += project.packages
    code = "; ".join(f"import {module}" for module in modules) or "pass"
    return Command(("python", "-c", code), _SECONDS_TO_IMPORT, project.folder)


def first_run(plan: Plan, python: str, described: Driver | None) -> FirstRun:
    """Read the environment's files and run the command. No library is probed: the command is the better probe."""
    diagnosis = examine(python, Criteria(static=True, ignore=_REPORTED_ALREADY), driver=described)
    snapshot = diagnosis.snapshot
    run = run_trial(proving_command(plan), snapshot.interpreter, snapshot.distributions)
    return FirstRun(diagnosis, run, described)


def prove(plan: Plan, first: FirstRun, lacking: list[str], dialogue: session.Dialogue, budget: float) -> Proof:
    """Judge the first run, and search for a cure if it failed or if a repair could make the GPU usable.

    `lacking` names the packages that could not be had, for which no search can make up.
    """
    diagnosis = first.diagnosis
    failure = first.failure
    command = proving_command(plan)
    if failure:
        obstacle = _beyond_any_search(failure, diagnosis, plan, lacking)
        if obstacle:
            return Proof(False, [obstacle], run=first.run)
        dialogue.say(f"{failure.summary}; searching for a cure")
    elif _gpu_can_be_won(diagnosis.findings):
        dialogue.say("making the GPU usable")
    else:
        return Proof(True, _beside_a_working_run(diagnosis.findings), run=first.run)

    python = diagnosis.snapshot.interpreter.executable
    described = first.described
    static = bool(described and described.gpus)  # what runs here says nothing about a described card
    criteria = Criteria(static, ignore=_REPORTED_ALREADY, command=command, project=_as_settled(plan, lacking))
    request = with_search(session.Request(python, criteria, driver=described), dialogue.say, budget)
    report = session.apply(request, dialogue)

    steps = report.fields["plan"] if report.fields.get("applied") else []
    run = first.run
    if report.snapshot and report.snapshot.run:
        run = report.snapshot.run
    if run.works:
        return Proof(True, _beside_a_working_run(report.findings), steps, run)
    trials = report.fields.get("search", {}).get("trials", [])
    if not command.needs_display and any(trial["works"] and trial["virtual_display"] for trial in trials):
        return _prove_with_display(plan, first, lacking, dialogue)
    return Proof(False, report.findings, steps, run)


def _prove_with_display(plan: Plan, first: FirstRun, lacking: list[str], dialogue: session.Dialogue) -> Proof:
    """A machine with no screen is no fault of the new environment, so the proof goes on with a virtual one."""
    plan = replace(plan, command=replace(proving_command(plan), needs_display=True))
    again = first_run(plan, first.diagnosis.snapshot.interpreter.executable, first.described)
    proof = prove(plan, again, lacking, dialogue, processes.time_left())
    fix = advice("run it that way", line_with_display(proving_command(plan).words))
    cause = "It opens a window, and this machine has no screen, so its proof had a virtual one."
    needed = Finding("warning", "The command needs a virtual display", cause, fix, id="cure-is-yours")
    return replace(proof, findings=[*proof.findings, needed])


def _gpu_can_be_won(findings: list[Finding]) -> bool:
    """Say whether a fault that costs the GPU has an automatic repair."""
    for finding in findings:
        if finding.costs_gpu and finding.calls_for_repair and finding.fix and finding.fix.automatic:
            return True
    return False


def _beyond_any_search(failure: Failure, diagnosis: Diagnosis, plan: Plan, lacking: list[str]) -> Finding | None:
    """Return a finding if the run failed for want of a package that only the user can supply."""
    name = _lacks_one_of(failure, diagnosis, lacking)
    if name:
        title = f"The project cannot run without {name}"
        evidence = tuple(failure.output.splitlines()[-8:])
        fix = plan.steering.again(f"name a source or a release of {name} that can be had", "--with", name)
        return Finding("error", title, f"{failure.summary}.", fix, evidence, id="setup-failed")
    linked = _linked_repository(failure, diagnosis, plan.project)
    if linked:
        cause = f"{failure.summary}. {linked.place} links {linked.source}, whose name suggests that it has that module."
        fix = plan.steering.again("if you trust that repository, install it too", "--with", f"git+{linked.source}")
        return Finding("error", "The project needs a second repository", cause, fix, id="setup-failed")
    return None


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
    for link in project.links:
        if may_provide(link.name, module):
            return link
    return None


def _as_settled(plan: Plan, lacking: list[str]) -> Project:
    """Return the project with its needs as the user steered them, less those that could not be had."""
    kept = [need for need in plan.project.needs if need.name not in lacking and not plan.steering.overrules(need)]
    return replace(plan.project, named=False, needs=[*kept, *plan.steering.added], is_being_set_up=True)


def _beside_a_working_run(findings: list[Finding]) -> list[Finding]:
    """Turn errors into warnings, except those that cost the GPU. The program is the judge, and it works."""
    softened = []
    for finding in findings:
        if finding.severity == "error" and not finding.costs_gpu:
            softened.append(replace(finding, severity="warning"))
        else:
            softened.append(finding)
    return softened
