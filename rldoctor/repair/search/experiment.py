"""One search from start to end: confirm the failure, find a cure, shrink it, and make sure that it harms nothing."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from rldoctor.base.system import processes
from rldoctor.base.system.janitor import scratch_folder
from rldoctor.diagnose.diagnosis import Criteria, Diagnosis, judge
from rldoctor.installers.uv_errors import IndexUnavailableError, TimedOutError, UvError
from rldoctor.model.failure import Command
from rldoctor.model.project import Need
from rldoctor.readers.failures.blame import Blame, assign_blame
from rldoctor.readers.failures.recognition import recognise
from rldoctor.repair import verification
from rldoctor.repair.search.cloning import place_for_clones
from rldoctor.repair.search.errors import RefusedError, SearchStoppedError, meaning_of
from rldoctor.repair.search.exploration import Explorer, Lead
from rldoctor.repair.search.hypotheses import remedies_of
from rldoctor.repair.search.memory import Memory
from rldoctor.repair.search.moves import Moves, combined, from_remedy
from rldoctor.repair.search.native_packages import can_be_tried
from rldoctor.repair.search.other_python import OtherPython, find_working_python
from rldoctor.repair.search.releases import Releases
from rldoctor.repair.search.scratch import Scratch
from rldoctor.repair.search.shrinking import Shrinker
from rldoctor.repair.search.source_edits import Patch, prove_patch
from rldoctor.repair.search.trials import SearchLog, Trial, TrialRunner

_REPEATS_IF_UNCLEAR = 3
_MOST_SIDE_EFFECTS = 3
_TRIALS_BEFORE_AN_EDIT = 8
_STEADY_ERRORS = ("TypeError", "AttributeError", "ImportError", "ModuleNotFoundError", "OverflowError", "NotFound")


class FlakyError(SearchStoppedError):
    def __init__(self) -> None:
        super().__init__("the command fails only sometimes, so a trial that passes would prove nothing")


@dataclass
class Result:
    log: SearchLog = field(default_factory=SearchLog)
    cure: Trial | None = None
    lead: Lead | None = None
    furthest: Trial | None = None
    other_python: OtherPython | None = None  # with no cure: a Python on which the command works
    patch: Patch | None = None  # with no cure: an edit with which it works
    crossed_bounds: list[Need] = field(default_factory=list)  # the project's own limits that the cure crosses
    stopped: SearchStoppedError | None = None  # with a cure, it only cut the shrinking short
    undated: bool = False
    recalled: bool = False  # an earlier search found the cure, and this one only confirmed it
    seconds: float = 0.0


def search(before: Diagnosis, command: Command, budget: float, say: Callable[[str], None]) -> Result:
    """Search for a change that makes the command work.

    The user's environment is only read. Whatever happens, no scratch folder or process is left.
    """
    result = Result()
    started = time.monotonic()
    interpreter = before.snapshot.interpreter
    releases = Releases(interpreter)
    memory = Memory(before.snapshot, command)
    try:
        with processes.time_limit(budget), scratch_folder(place_for_clones(interpreter), with_children=True) as folder:
            runner = TrialRunner(before, command, Scratch(before.snapshot, folder), result.log, say)
            _Experiment(runner, releases, result, command).run(memory.recall())
            if result.cure:
                result.crossed_bounds = runner.crossed_bounds(result.cure.plan)
            elif not result.lead and not result.patch:
                failed = result.furthest or runner.unchanged
                assert failed.run
                result.patch = _prove_patch(runner, result.furthest, command)
                if not result.patch:
                    result.other_python = find_working_python(before.snapshot, failed.run, command, folder, say)
    except SearchStoppedError as reason:
        result.stopped = reason
    except (TimedOutError, IndexUnavailableError) as error:
        result.stopped = cast(SearchStoppedError, meaning_of(error))
    except (OSError, UvError) as error:
        result.stopped = SearchStoppedError(f"the scratch environment could not be kept: {error}")
    if result.cure:
        result.patch = None  # an edit is only the second best
    if result.cure and not result.stopped and not result.recalled:
        memory.keep(result.cure.moves)
    result.undated = releases.undated
    result.seconds = time.monotonic() - started
    return result


def _prove_patch(runner: TrialRunner, furthest: Trial | None, command: Command) -> Patch | None:
    """Find an edit with which the command works. One that needs no change of packages beside it comes first."""
    project = Path(command.folder).resolve()
    patch = prove_patch(runner, runner.unchanged, project)
    if not patch and furthest:
        patch = prove_patch(runner, furthest, project)
    return patch


class _Experiment:
    def __init__(self, runner: TrialRunner, releases: Releases, result: Result, command: Command) -> None:
        self._runner = runner
        self._releases = releases
        self._result = result
        self._command = command
        self._has_tried_an_edit = False
        self._explorer = Explorer(runner, releases, may_stop=self._is_cured_by_an_edit)
        snapshot = runner.before.snapshot
        self._unfiltered = judge(snapshot, Criteria())
        assert runner.unchanged.failure
        self._blame: Blame = assign_blame(runner.unchanged.failure, snapshot.distributions)

    def run(self, remembered: Moves) -> None:
        if remembered:
            self._runner.keeps_to_the_project = False  # the search that found it has weighed that
            with contextlib.suppress(RefusedError):
                trial = self._runner.trial(remembered)
                if trial.works:
                    self._result.cure = trial
                    self._result.recalled = True
                    return
            self._runner.keeps_to_the_project = True
        try:
            for working in self._explorer.cures_anywhere(self._confirmed_failure()):
                if self._make_cure_of(working, _MOST_SIDE_EFFECTS):
                    return
        finally:
            self._result.lead = self._explorer.lead
            self._result.furthest = self._explorer.furthest

    def _is_cured_by_an_edit(self) -> bool:
        """Try an edit once enough trials have failed, and return whether one has cured the command.

        A change of packages is better than an edit, but its long shots are not worth the whole budget.
        """
        trials = self._runner.log.trials
        is_in_vain = len(trials) >= _TRIALS_BEFORE_AN_EDIT and not any(trial.works for trial in trials)
        if is_in_vain and not self._has_tried_an_edit:
            self._has_tried_an_edit = True
            self._result.patch = _prove_patch(self._runner, self._explorer.furthest, self._command)
        patch = self._result.patch
        if patch and not patch.trial.works:  # packages may yet cure both faults, so they get as many trials again
            return len(trials) >= 2 * _TRIALS_BEFORE_AN_EDIT and is_in_vain
        return patch is not None

    def _may_be_chance(self) -> bool:
        exception = self._blame.failure.exception
        steady = exception and exception.type.endswith(_STEADY_ERRORS)
        return not steady and all(match.signature.generic for match in recognise(self._blame.failure))

    def _is_named(self) -> bool:
        """Whether a rule or a signature knows the cause. A system's Python is only imitated by its clone."""
        before = self._runner.before
        if before.snapshot.interpreter.kind == "system":
            return False
        if any(not match.signature.generic and not match.signature.guess for match in recognise(self._blame.failure)):
            return True
        return any(finding.stops_command and finding.id != "program-failed" for finding in before.findings)

    def _confirmed_failure(self) -> Trial:
        """Run the command with nothing changed, to show that it fails every time, and in the clone too."""
        trial = self._runner.unchanged
        if self._is_named() and not self._may_be_chance():
            return trial
        unclear = self._may_be_chance() and not self._blame.failure.distributions
        repeats = _REPEATS_IF_UNCLEAR if unclear else 1
        for _ in range(repeats):
            trial = self._runner.repeat(trial)
            if trial.works:
                raise FlakyError
        return trial

    def _make_cure_of(self, working: Trial, tries: int) -> bool:
        """Shrink a working trial, and mend whatever else it breaks. It is the result if that can be done."""
        if self._may_be_chance() and not self._runner.repeat(working).works:
            raise FlakyError
        shrinker = Shrinker(self._runner, self._releases, working)
        try:
            shrinker.shrink()
            harmed = self._side_effect(shrinker.best)
        except SearchStoppedError:
            self._result.cure = shrinker.best  # the repair's own verification still stands between it and the user
            raise
        except RefusedError as refusal:
            self._runner.log.refused.append(str(refusal))
            return False
        if harmed is None:
            self._result.cure = shrinker.best
            return True
        if tries <= 0:
            return False
        if harmed.works:
            return self._make_cure_of(harmed, tries - 1)
        return any(self._make_cure_of(mended, tries - 1) for mended in self._explorer.cures(harmed))

    def _side_effect(self, cure: Trial) -> Trial | None:
        """Return None if the cure harms nothing, or else a trial to go on from, where the harm is mended or shows."""
        if not (cure.plan.changes or cure.plan.remedy.delete or cure.plan.remedy.conda):
            return None  # the packages are as they were
        after = self._runner.examine(cure, live=self._unfiltered.snapshot.live)
        harm = verification.harm_beside_command(self._unfiltered, after)
        if harm is None:
            return None
        for probe in verification.newly_failing(self._unfiltered, after):
            guarded = self._runner.guard(cure, probe.module)
            if not guarded.works:
                return guarded
        for finding in verification.new_errors(self._unfiltered, after):
            for remedy in remedies_of(finding):
                if remedy.option or not can_be_tried(remedy, self._unfiltered.snapshot):
                    continue
                with contextlib.suppress(RefusedError):
                    mended = self._runner.trial(combined(cure.moves, (from_remedy(remedy),)))
                    if mended.works and mended.plan.effect != cure.plan.effect:
                        return mended
        raise RefusedError(f"a change that works was not taken, because {harm}")
