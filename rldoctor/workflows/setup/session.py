"""The steps of `setup`, in order: plan, ask, choose releases, fit the machine, build, prove, finish."""

import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.quantities import parse_duration
from rldoctor.base.text.wording import counted
from rldoctor.base.text.writing import check_destination, write_signed
from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.diagnose.preinstall.machine import describe_machine
from rldoctor.diagnose.trial import account
from rldoctor.diagnose.trial.command import parse_command
from rldoctor.model.findings import Finding
from rldoctor.model.packages import Packages
from rldoctor.model.report import Report
from rldoctor.readers.interpreter import describe, find_python
from rldoctor.readers.project.reading import read_project
from rldoctor.repair.session import Dialogue
from rldoctor.workflows.setup import description, recipes
from rldoctor.workflows.setup.building import Builder, Built
from rldoctor.workflows.setup.choosing import choose_releases
from rldoctor.workflows.setup.errors import SetupError
from rldoctor.workflows.setup.fitting import fit
from rldoctor.workflows.setup.linking import link_project
from rldoctor.workflows.setup.plan import Plan, make_plan
from rldoctor.workflows.setup.proof import FirstRun, Proof, first_run, prove
from rldoctor.workflows.setup.pythons import Pythons, better_pythons
from rldoctor.workflows.setup.settling import Settler
from rldoctor.workflows.setup.workplace import Workplace

_MOST_PYTHONS_TRIED = 3


@dataclass(frozen=True)
class Request:
    """The command's flags, under the same names."""

    folder: Path = Path()
    prefix: Path | None = None
    run: str | None = None
    run_for: str = "60s"
    budget: str = "10m"
    gpu: str | None = None
    driver: str | None = None
    lock: Path | None = None
    dockerfile: Path | None = None
    plan_only: bool = False


def set_up(request: Request, dialogue: Dialogue) -> Report:
    """Build and prove an environment for a project. The report has no error only if the environment is ready."""
    if not request.folder.is_dir():
        raise UsageError(f"{request.folder} is not a folder")
    folder = Path(os.path.abspath(request.folder))
    command = parse_command(request.run, request.run_for, str(folder))
    budget = parse_duration(request.budget, "--budget")
    machine = describe_machine(None, request.gpu, request.driver, "{}.{}".format(*sys.version_info), None)
    workplace = Workplace(Path(os.path.abspath(request.prefix or folder / ".venv")))
    _check_destinations(request, workplace)
    project = read_project(folder, command.mentions if command else ())
    if not (project.files or project.imports or command):
        raise UsageError(f"{folder} has no requirements, and no Python code that imports a package")

    plan = make_plan(project, workplace.prefix, machine, command)
    shown = description.describe_plan(plan)
    if request.plan_only or (dialogue.confirm and not dialogue.confirm(shown)):
        return replace(shown, fields={**shown.fields, "stage": "planning"}, closing="Nothing was built or run.")
    with workplace.entered():
        return _Work(request, plan, shown, workplace, dialogue).carry_out(budget)


def _check_destinations(request: Request, workplace: Workplace) -> None:
    if not request.plan_only:
        workplace.check_free()
    if request.lock and request.dockerfile and os.path.abspath(request.lock) == os.path.abspath(request.dockerfile):
        raise UsageError("--lock and --dockerfile name the same file")
    for path in filter(None, (request.lock, request.dockerfile)):
        check_destination(path, only_ours=True)


class _Work:
    def __init__(self, request: Request, plan: Plan, shown: Report, workplace: Workplace, dialogue: Dialogue) -> None:
        self._request, self._plan, self._shown = request, plan, shown
        self._workplace, self._dialogue = workplace, dialogue
        self._pythons = Pythons(dialogue.say)
        self._settler = Settler(self._pythons, dialogue.say)
        self._built: Built | None = None
        self._stage = "planning"

    def carry_out(self, budget: float) -> Report:
        try:
            built, first = self._build_and_run()
            lacking = [need.name for need in self._settler.concessions.left_out] + [each.name for each in built.failed]
            proof = prove(self._plan, first, lacking, self._dialogue, budget)
            if proof.works:
                self._write_recipes(built)
                self._workplace.finish()
                self._stage = "ready"
        except SetupError as error:
            proof = Proof(False, [error.finding])
        except OSError as error:
            proof = Proof(False, [SetupError("The environment could not be written", f"{error}.").finding])
        except KeyboardInterrupt:
            self._dialogue.say(f"stopped while {self._stage}; {self._plan.prefix} was not made")
            raise
        return self._report(proof)

    def _begin(self, stage: str, detail: str = "") -> None:
        self._stage = stage
        self._workplace.note(stage)
        self._dialogue.say(f"{stage}{detail}")

    def _build_and_run(self) -> tuple[Built, FirstRun]:
        """The search changes only packages, so a failure that points at Python is met here, by building again."""
        plan, untried = self._plan, list(self._plan.pythons)
        described = plan.machine.driver if self._request.gpu or self._request.driver else None
        for tries_left in reversed(range(_MOST_PYTHONS_TRIED)):
            built = self._build(plan)
            self._begin("proving", f" with {shell_line(plan.command.words)}" if plan.command else " the imports")
            first = first_run(plan, self._workplace.python, described)
            used = first.diagnosis.snapshot.interpreter.minor
            untried = [minor for minor in untried if minor != used]
            better = better_pythons(first.failure, used, untried) if first.failure else []
            if not first.failure or not tries_left or not any(self._pythons.each(better)):
                break
            self._dialogue.say(f"{first.failure.summary}; that points at Python {used}")
            plan, untried = replace(plan, pythons=better), better
            self._settler = Settler(self._pythons, self._dialogue.say)
            self._settler.concessions.notes.append(f"On Python {used} it failed with {first.failure.summary}.")
            self._workplace.discard_environment()
        return built, first

    def _build(self, plan: Plan) -> Built:
        concessions = self._settler.concessions
        self._begin("choosing releases", f" as of {plan.era.day or 'today'}")
        chosen = choose_releases(plan, self._settler)
        found = fit(chosen, plan, self._settler)
        self._shown.fields["date"] = chosen.wishes.day and chosen.wishes.day.isoformat()

        self._begin("installing", f" {counted(len(found.lines), 'package')} on Python {found.python.minor}")
        builder = Builder(self._workplace.environment, found, chosen.wishes.day, concessions, self._dialogue.say)
        self._built = builder.built
        builder.install_all()
        builder.add_if_missing(plan.needs.if_missing)
        if problem := link_project(plan.project, builder.interpreter):
            concessions.notes.append(problem)
        return builder.built

    def _write_recipes(self, built: Built) -> None:
        lock, dockerfile = self._request.lock, self._request.dockerfile
        if lock or dockerfile:
            recipe = recipes.read_recipe(self._plan.project, describe(self._workplace.python), built)
            if lock:
                write_signed(lock, recipes.as_lock(recipe, lock.name))
            if dockerfile:
                write_signed(dockerfile, recipes.as_dockerfile(recipe))

    def _report(self, proof: Proof) -> Report:
        plan, concessions, shown = self._plan, self._settler.concessions, self._shown
        home = plan.prefix if proof.works else self._workplace.environment
        fields = {**shown.fields, "ready": proof.works, "stage": self._stage, "repairs": proof.steps}
        if proof.run:
            fields["run"] = account.as_json(proof.run)
        changes: list[Finding] = []
        heading = list(shown.heading)
        if self._built and home.exists():
            python = describe(find_python(str(home)))
            packages = Packages((each.facts for each in read_distributions(python, [])), python.markers)
            changes = list(description.departures(plan, packages, python.version, concessions))
            fields["python"] = {"version": python.version, "executable": python.executable}
            fields["packages"] = {name: each.version for name, each in packages.by_name.items()}
            heading[1] = f"Python {python.version}; {heading[1].partition('; ')[2]}"
        gaps = list(description.gaps(concessions, self._built, "warning" if proof.works else "error"))
        findings = [*(each for each in gaps if each.severity == "error"), *proof.findings]
        findings += [*(each for each in gaps if each.severity != "error"), *changes, *shown.findings]
        tables = [*shown.tables, *description.repairs(proof.steps)]
        return Report(findings, heading, fields=fields, tables=tables, closing=self._closing(proof, home))

    def _closing(self, proof: Proof, home: Path) -> str:
        if proof.works:
            proved = "The project's imports work."
            if self._plan.command and proof.run:
                proved = f"The command {account.what_was_seen(proof.run)}{account.what_it_would_write(proof.run)}"
            windows = sys.platform == "win32"
            activate = [str(home / "Scripts/activate")] if windows else ["source", str(home / "bin/activate")]
            return f"{proved} To use the environment, run `{shell_line(activate, windows=windows)}`."
        kept = f" What was built is in {home}, and the next setup replaces it." if home.exists() else ""
        return f"Setup stopped while {self._stage}, so {self._plan.prefix} was not made.{kept}"
