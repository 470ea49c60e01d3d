"""Trying a list of moves in the scratch environment, once, within the budget."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from rldoctor.base import probes
from rldoctor.base.system import processes
from rldoctor.base.text.wording import listed, shortened
from rldoctor.diagnose.collect.own_project import add_project
from rldoctor.diagnose.collect.snapshot import take_snapshot
from rldoctor.diagnose.diagnosis import Criteria, Diagnosis, judge
from rldoctor.matrices.lookup import family
from rldoctor.model.failure import Command, Failure, Run
from rldoctor.model.findings import Finding
from rldoctor.model.project import Need
from rldoctor.model.requirements import allows, in_brackets, is_cuda_part, normalised, parsed, public
from rldoctor.model.snapshot import FRAMEWORKS, Snapshot
from rldoctor.repair.plan import Change, Plan
from rldoctor.repair.search.errors import OutOfBoundsError, OutOfTimeError, RefusedError, SearchStoppedError
from rldoctor.repair.search.moves import Moves, Solver, combined, from_remedy
from rldoctor.repair.search.scratch import Scratch

_IMPORT_SECONDS = 120
_IGNORED = (
    "the command did not use the environment that was examined, so trials of it would prove nothing. Give the "
    "interpreter that it does use with --python, and call that `python` in the command"
)
_NO_TRIAL_GETS_PAST = {
    "input": "the program waits for input, which a trial can't give",
    "denied-write": "the program changes a file that a trial must leave as it is",
}


@dataclass(frozen=True)
class Trial:
    moves: Moves
    plan: Plan
    run: Run | None = None  # None until it has been run

    @property
    def failure(self) -> Failure | None:
        return self.run.failure if self.run else None

    @property
    def works(self) -> bool:
        return self.failure is None

    @property
    def imported(self) -> frozenset[str]:
        if not self.run:
            return frozenset()
        return frozenset(self.run.imported)


@dataclass
class SearchLog:
    """What a search did, for its report."""

    trials: list[Trial] = field(default_factory=list)  # one for each run of the user's command
    refused: list[str] = field(default_factory=list)  # the ideas that could not be tried, and why


def describe_changes(plan: Plan, most: int = 4) -> str:
    """Say in a few words what a plan changes. What was asked for comes before what follows from it."""
    extras = []
    bounded = set()
    for text in plan.remedy.require:
        need = parsed(text)
        if need and need.extras:
            extras.append(need.name + in_brackets(need.extras))
        if need and need.specifier:
            bounded.add(normalised(need.name))

    def asked_for_first(change: Change) -> tuple[bool, bool, bool]:
        return change.name not in bounded, not change.before, is_cuda_part(change.name)

    phrases = [setting if "=" in setting else f"no {setting}" for setting in plan.remedy.variables]
    if plan.remedy.virtual_display:
        phrases.append("a virtual display")
    phrases += [*plan.remedy.system, *plan.remedy.conda, *extras]
    for change in sorted(plan.changes, key=asked_for_first):
        if change.after:
            phrases.append(f"{change.name} {change.after}")
        else:
            phrases.append(f"no {change.name}")
    return listed(phrases, most) or "nothing changed"


class TrialRunner:
    def __init__(
        self, before: Diagnosis, command: Command, scratch: Scratch, log: SearchLog, say: Callable[[str], None]
    ) -> None:
        """`before` is the diagnosis of the user's environment, in which the command failed."""
        assert before.snapshot.run
        self.before = before
        self.log = log
        self._scratch = scratch
        self._say = say
        self._solver = Solver(before.snapshot, before.findings[0])
        self._command = replace(command, earlier_failure=before.snapshot.run)
        self._guards: list[Command] = []
        self.unchanged = Trial((), Plan(), before.snapshot.run)
        self._known = {self.unchanged.plan.effect: self.unchanged}
        self._project_bounds = _bounds_of(before.snapshot)
        self.keeps_to_the_project = True

    def trial(self, moves: Moves) -> Trial:
        """Return the trial of these moves, or raise RefusedError if they can't be made.

        Moves that come to a known plan cost no run.
        """
        plan = self._solver.solve(moves)
        self._check_bounds(plan)
        effect = plan.effect
        if effect in self._known:
            known = self._known[effect]
            if known.plan.effect == effect:
                return replace(known, moves=moves)
            return known
        gpu_cure = self._cure_for_lost_gpu(plan)
        if gpu_cure:
            other_moves = tuple(move for move in moves if family(move.package or "") not in FRAMEWORKS)
            moves = combined(other_moves, gpu_cure)
            plan = self._solver.solve(moves)
            self._check_bounds(plan)
            if self._lost_gpu(plan):
                raise RefusedError("no build of that release can use this GPU")
        self._known[effect] = self._known.get(plan.effect) or self.repeat(Trial(moves, plan))
        return self._known[effect]

    def crossed_bounds(self, plan: Plan) -> list[Need]:
        after = {change.name: change.after for change in plan.changes}
        return [need for need in self._project_bounds if not allows(need.specifier, after.get(need.name) or "")]

    def _check_bounds(self, plan: Plan) -> None:
        for need in self.crossed_bounds(plan):
            if self.keeps_to_the_project or need.is_firm:
                raise OutOfBoundsError(f"{need.place} asks for {need}")

    def with_edits(self, trial: Trial, edits: dict[str, str]) -> Trial:
        """Run the command with these texts in place of the user's files."""
        self._scratch.take_on(trial.plan)
        run = self._run(replace(self._command, edits=tuple(edits.items())))
        outcome = "works" if run.works else "fails"
        self._say(f"with an edit of {listed(map(os.path.basename, edits))}, it {outcome}")
        return replace(trial, run=run)

    def repeat(self, trial: Trial) -> Trial:
        """Run the command, whatever is known already."""
        self._scratch.take_on(trial.plan)
        run = self._run(self._command)
        obstacle = run.failure.obstacle if run.failure else None
        if obstacle == "other-environment":
            raise SearchStoppedError(_IGNORED)
        trial = replace(trial, run=self._with_guards(run))
        self.log.trials.append(trial)
        outcome = f"fails: {shortened(trial.failure.summary, 90)}" if trial.failure else "works"
        self._say(f"trial {len(self.log.trials)}, {describe_changes(trial.plan)}: {outcome}")
        if run.failure and obstacle in _NO_TRIAL_GETS_PAST:
            reason = f"{_NO_TRIAL_GETS_PAST[obstacle]} ({shortened(run.failure.summary, 200)})"
            raise SearchStoppedError(f"with {describe_changes(trial.plan)} the failure is gone, but then {reason}")
        return trial

    def has_names(self, moves: Moves, names: tuple[str, ...]) -> bool:
        """Return whether imports find these names after the moves. It spares a run of the user's command."""
        self._scratch.take_on(self._solver.solve(moves))
        lookup = Command(("python", probes.script("names"), *names), _IMPORT_SECONDS, self._command.folder)
        return self._run(lookup).failure is None

    def guard(self, trial: Trial, module: str) -> Trial:
        """From now on, let a trial work only if this module imports too. Return this trial's new result."""
        self._guards.append(Command(("python", "-c", f"import {module}"), _IMPORT_SECONDS, self._command.folder))
        self._known = {effect: known for effect, known in self._known.items() if not known.works}
        self._scratch.take_on(trial.plan)
        assert trial.run
        again = replace(trial, run=self._with_guards(trial.run))
        self._known[trial.plan.effect] = again
        return again

    def examine(self, trial: Trial, *, live: bool = False) -> Diagnosis:
        """Diagnose the scratch environment as that trial left it, with no finding left out."""
        self._scratch.take_on(trial.plan)
        python = self._scratch.interpreter.executable
        driver = self.before.snapshot.driver
        snapshot = take_snapshot(python, live=live, driver=driver, variables=self._scratch.variables)
        if self.before.snapshot.project:
            add_project(snapshot, self.before.snapshot.project)
        if trial.failure:
            snapshot.run = trial.run
        if processes.time_left() <= 0:  # its probes were cut short
            raise OutOfTimeError
        return judge(snapshot, Criteria())

    def _with_guards(self, run: Run) -> Run:
        """Return the run. One that works is given the failure of the first guard that does not."""
        if not run.works:
            return run
        for guard in self._guards:
            guarded = self._run(guard)
            if not guarded.works:
                return replace(run, outcome=guarded.outcome, failure=guarded.failure)
        return run

    def _run(self, command: Command) -> Run:
        """Run a command in the scratch environment. One that the budget cuts short has shown nothing, and raises."""
        if processes.time_left() <= 0:
            raise OutOfTimeError
        run = self._scratch.run(command)
        if run.outcome == "unproven" and processes.time_left() <= 0:
            raise OutOfTimeError
        return run

    def _cure_for_lost_gpu(self, plan: Plan) -> Moves:
        """Return the moves that keep the GPU, if the plan would lose it.

        Another build of the same release may keep it. Without one, the plan is refused.
        """
        loss = self._lost_gpu(plan)
        if not loss:
            return ()
        if not loss.fix or not loss.fix.automatic or loss.fix.remedies[0].system:
            raise RefusedError(f"it would cost the GPU: {loss.title}")
        return (from_remedy(loss.fix.remedies[0]),)

    def _lost_gpu(self, plan: Plan) -> Finding | None:
        """Return a finding about the GPU that the plan brings, judged from the new files before anything is run."""
        names = [change.name for change in plan.changes]
        touches_gpu = any(is_cuda_part(name) or family(name).startswith(FRAMEWORKS) for name in names)
        if not self.before.snapshot.driver.gpus or not touches_gpu:
            return None
        lost_already = {family(loss.packages[0]) for loss in _gpu_losses(self.before) if loss.packages}
        for loss in _gpu_losses(self.examine(Trial((), plan))):
            if loss.packages and family(loss.packages[0]) not in lost_already:
                return loss
        return None


def _bounds_of(snapshot: Snapshot) -> list[Need]:
    """List the project's own limits that the environment keeps to."""
    project = snapshot.project
    if not project:
        return []
    versions = snapshot.versions
    bounds = []
    for need in [*project.needs, *project.constraints]:
        if need.specifier and need.name in versions and need.applies(snapshot.interpreter.markers):
            bounds.append(replace(need, specifier=public(need.specifier)))
    return [need for need in bounds if allows(need.specifier, versions[need.name])]


def _gpu_losses(diagnosis: Diagnosis) -> list[Finding]:
    losses = []
    for root in diagnosis.findings:
        for finding in (root, *root.symptoms):
            if finding.costs_gpu:
                losses.append(finding)
    return losses
