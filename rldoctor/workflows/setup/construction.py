"""Carrying a plan out: choosing releases, building the environment, proving it, and saying how that went."""

import sys
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.wording import counted
from rldoctor.base.text.writing import write_signed
from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.diagnose.trial import account
from rldoctor.installers import recipes
from rldoctor.installers.pythons import PythonSupply
from rldoctor.installers.uv_errors import TimedOutError, UvError
from rldoctor.model.findings import Finding
from rldoctor.model.packages import Packages
from rldoctor.model.project import Need
from rldoctor.model.report import Report
from rldoctor.readers.interpreter import describe, find_python
from rldoctor.readers.project.history import day_of_last_commit
from rldoctor.repair.session import Dialogue
from rldoctor.workflows.setup import description, own_code
from rldoctor.workflows.setup.builder import Builder, Built
from rldoctor.workflows.setup.cards import fit_to_machine
from rldoctor.workflows.setup.errors import SetupError, finding_for
from rldoctor.workflows.setup.heartbeat import Heartbeat
from rldoctor.workflows.setup.negotiation import Negotiator
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.proof import FirstRun, Proof, first_run, prove
from rldoctor.workflows.setup.python_choice import better_pythons
from rldoctor.workflows.setup.recipes import read_recipe
from rldoctor.workflows.setup.releases import choose_releases
from rldoctor.workflows.setup.repositories import at_commit_of, names_revision
from rldoctor.workflows.setup.request import Request
from rldoctor.workflows.setup.solution import Solution
from rldoctor.workflows.setup.undeclared import find_held_back
from rldoctor.workflows.setup.workplace import Workplace

_MOST_PYTHONS_TRIED = 3


class Construction:
    def __init__(self, request: Request, plan: Plan, shown: Report, workplace: Workplace, heartbeat: Heartbeat) -> None:
        self._request = request
        self._plan = plan
        self._shown = shown
        self._workplace = workplace
        self._heartbeat = heartbeat
        self._say = heartbeat.say
        self._pythons = PythonSupply(self._say)
        self._negotiator = Negotiator(plan, self._pythons, self._say)
        self._unfinished = workplace.unfinished()
        self._built: Built | None = None
        self._stage = "planning"

    def carry_out(self, budget: float) -> Report:
        try:
            with processes.time_limit(budget):
                built, proof = self._build_and_prove()
            if proof.works:
                self._write_recipes(built)
                self._workplace.finish()
                self._stage = "ready"
        except (SetupError, UvError, OSError) as error:
            proof = Proof(False, [finding_for(error, self._plan.steering)])
        except KeyboardInterrupt:
            self._say(f"stopped while {self._stage}; {self._plan.prefix} was not made")
            raise
        finally:
            self._heartbeat.step = None
            if self._built and self._stage != "ready":
                self._record_packages()
        return self._report(proof)

    def _record_packages(self) -> None:
        mended = []
        if self._unfinished:
            mended = [found.name for found in self._unfinished.mended]
        self._workplace.record_packages(except_for=mended)

    def _begin(self, stage: str, detail: str = "") -> None:
        if processes.time_left() <= 0:
            raise TimedOutError("the budget is spent")
        self._stage = stage
        self._heartbeat.step = stage
        self._workplace.note(stage)
        self._say(f"{stage}{detail}")

    def _build_and_prove(self) -> tuple[Built, Proof]:
        self._hold_repositories_to_the_day()
        built, first = self._build_and_run()
        lacking = [need.name for need in self._negotiator.departures.left_out]
        lacking += [failure.name for failure in built.failed]
        # The user has agreed to the set-up, and the search changes only the environment that it is making.
        try:
            return built, prove(self._plan, first, lacking, Dialogue(self._say), processes.time_left())
        except UsageError as error:
            if processes.time_left() > 0:
                raise
            raise TimedOutError("the budget is spent") from error  # that alone is why a child gave no answer

    def _hold_repositories_to_the_day(self) -> None:
        """Hold each git repository in the plan to its commit of the project's day.

        A repository that the user added counts too, unless they said which revision they want.
        """
        day = self._plan.era.day
        needs = self._plan.needs
        steering = self._plan.steering
        if not day or not any(need.source.startswith("git+") for need in [*needs.wanted, *steering.added]):
            return
        self._begin("looking up commits", f" of {day}")
        needs.declared = [at_commit_of(need, day) for need in needs.declared]
        needs.inferred = [at_commit_of(need, day) for need in needs.inferred]
        # A sister repository goes on changing for as long as the project does, if only in its README.
        last_day = steering.day or day_of_last_commit(Path(self._plan.project.folder)) or day
        added = []
        for need in steering.added:
            if names_revision(need):
                added.append(need)
            else:
                added.append(at_commit_of(need, last_day))
        self._plan = replace(self._plan, steering=replace(steering, added=tuple(added)))

    def _build_and_run(self) -> tuple[Built, FirstRun]:
        """Build the environment and run the project. If its failure points at Python, build again on another."""
        plan = self._plan
        untried = list(plan.pythons)
        described = plan.machine.driver if self._request.gpu or self._request.driver else None
        for tries_left in reversed(range(_MOST_PYTHONS_TRIED)):
            builder = self._build(plan)
            if plan.command:
                self._begin("proving", f" with {shell_line(plan.command.words)}")
            else:
                self._begin("proving", " the imports")
            first = first_run(plan, self._workplace.python, described)
            first = self._with_undeclared_releases(builder, plan, first)
            if not first.failure:
                break

            used = first.diagnosis.snapshot.interpreter.minor
            untried = [minor for minor in untried if minor != used]
            better = better_pythons(first.failure, used, untried)
            if not tries_left or not any(self._pythons.each(better)):
                break
            self._say(f"{first.failure.summary}; that points at Python {used}")
            plan = replace(plan, pythons=better)
            untried = better
            self._negotiator = Negotiator(plan, self._pythons, self._say)
            self._negotiator.departures.notes.append(f"On Python {used} it failed with {first.failure.summary}.")
        return builder.built, first

    def _with_undeclared_releases(self, builder: Builder, plan: Plan, first: FirstRun) -> FirstRun:
        """Install a newer release and run again, if an old one lacks what the code imports.

        The requirements that held that release back give way.
        """
        held_back = find_held_back(first, plan)
        if not held_back:
            return first
        self._begin("installing", f" {held_back.requirement}, since {held_back.installed} lacks {held_back.lacks}")
        builder.add_alone(held_back.requirement)
        self._negotiator.departures.notes.append(
            f"{held_back.requirement} is installed without what it requires, which does not go with the rest. "
            f"{held_back.installed} does, but it has no {held_back.lacks}."
        )
        self._record_packages()
        self._begin("proving", " again")
        return first_run(plan, self._workplace.python, first.described)

    def _build(self, plan: Plan) -> Builder:
        needs = [*plan.needs.wanted, *plan.steering.added]
        folders = [Path(plan.project.folder)]
        for need in needs:
            folder = own_code.folder_of(need.source)
            if folder:
                folders.append(folder)
        with own_code.leaving_no_litter(folders):
            self._begin("choosing releases", f" as of {plan.era.day or 'today'}")
            chosen = choose_releases(plan, self._negotiator)
            solution = fit_to_machine(chosen, plan, self._negotiator)
            day = chosen.requirements.day
            self._shown.fields["date"] = day and day.isoformat()

            count = counted(len(solution.lock.lines), "package")
            self._begin("installing", f" {count} on Python {solution.python.minor}")
            stale = self._clear_the_way(solution)
            builder = Builder(self._workplace.environment, solution, day, self._negotiator.departures, self._say)
            self._built = builder.built
            builder.remove(stale)
            editable = [need for need in needs if need.editable and own_code.folder_of(need.source)]
            self._install(builder, plan, editable)
        self._record_packages()
        return builder

    def _clear_the_way(self, solution: Solution) -> list[str]:
        """Keep an unfinished environment of the same Python, and list its packages that are no longer wanted."""
        earlier = self._workplace.unfinished()
        if not earlier or earlier.python != solution.python.minor:
            self._built = None
            self._workplace.discard_environment()
            return []
        self._say("carrying on from the unfinished environment")
        wanted = {*solution.lock.lines, *self._negotiator.departures.postponed}
        return [name for name in earlier.ours if name not in wanted]

    def _install(self, builder: Builder, plan: Plan, editable: list[Need]) -> None:
        notes = self._negotiator.departures.notes
        builder.install_all(except_for=[need.name for need in editable])
        for need in editable:
            folder = own_code.folder_of(need.source)
            assert folder
            try:
                own_code.install_editable(folder, builder.interpreter)
            except UvError as error:
                own_code.put_on_the_path(folder, builder.interpreter)
                notes.append(f"{need.name} does not build, so its folder is only put on the path: {error.reason}")
        guesses = plan.needs.if_missing
        builder.add_if_missing({name: need for name, need in guesses.items() if not plan.steering.overrules(need)})
        problem = own_code.link_project(plan.project, builder.interpreter)
        if problem:
            notes.append(problem)

    def _write_recipes(self, built: Built) -> None:
        lock = self._request.lock
        dockerfile = self._request.dockerfile
        if lock or dockerfile:
            recipe = read_recipe(self._plan.project, describe(self._workplace.python), built)
            if lock:
                write_signed(lock, recipes.as_requirements(recipe, lock.name))
            if dockerfile:
                write_signed(dockerfile, recipes.as_dockerfile(recipe))

    def _report(self, proof: Proof) -> Report:
        plan = self._plan
        made = self._negotiator.departures
        shown = self._shown
        home = plan.prefix if proof.works else self._workplace.environment
        fields = {**shown.fields, "ready": proof.works, "stage": self._stage, "repairs": proof.steps}
        if proof.run:
            fields["run"] = account.as_json(proof.run)
        changes: list[Finding] = []
        heading = list(shown.heading)
        if self._built and home.exists():
            python = describe(find_python(str(home)))
            distributions = [found.facts for found in read_distributions(python, [])]
            packages = Packages(distributions, python.markers)
            changes = list(description.departures(plan, packages, python.version, made))
            fields["python"] = {"version": python.version, "executable": python.executable}
            fields["packages"] = {name: found.version for name, found in packages.by_name.items()}
            heading[1] = description.python_and_card(python.version, plan)
        gaps = list(description.gaps(made, self._built, "warning" if proof.works else "error"))
        grave_gaps = [gap for gap in gaps if gap.severity == "error"]
        lesser_gaps = [gap for gap in gaps if gap.severity != "error"]
        findings = [*grave_gaps, *proof.findings, *lesser_gaps, *changes, *shown.findings]
        tables = [*shown.tables, *description.repairs(proof.steps)]
        return Report(findings, heading, fields=fields, tables=tables, closing=self._closing(proof, home))

    def _closing(self, proof: Proof, home: Path) -> str:
        plan = self._plan
        if proof.works:
            proved = "The project's imports work."
            if plan.command and proof.run:
                proved = f"The command {account.what_was_seen(proof.run)}{account.what_it_would_write(proof.run)}"
            use = f"To use the environment, run `{_activation_command(home)}`."
            return f"{proved} {use}{description.training_commands(plan)}"
        stopped = f"Setup stopped while {self._stage}, so {plan.prefix} was not made."
        if not home.exists():
            return stopped
        return (
            f"{stopped} What was built is in {home}. Mend that by hand, or add --with, --without, --python-version or "
            f"--as-of, and carry on with `{shell_line(plan.steering.command)}`."
        )


def _activation_command(home: Path) -> str:
    if sys.platform == "win32":
        return shell_line([str(home / "Scripts/activate")], windows=True)
    return shell_line(["source", str(home / "bin/activate")], windows=False)
