"""One search from start to end: confirm the failure, find a cure, shrink it, and make sure that it harms nothing."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rldoctor.base.system import processes
from rldoctor.base.system.janitor import scratch_folder
from rldoctor.diagnose.diagnosis import Criteria, Diagnosis, judge
from rldoctor.installers.uv_errors import UvError
from rldoctor.model.failure import Command
from rldoctor.readers.failures.blame import Blame, assign_blame
from rldoctor.readers.failures.recognition import recognise
from rldoctor.repair import verification
from rldoctor.repair.search.cloning import place_for_clones
from rldoctor.repair.search.errors import RefusedError, SearchStoppedError
from rldoctor.repair.search.exploration import Explorer, Lead
from rldoctor.repair.search.hypotheses import is_outside_scratch, remedies_of
from rldoctor.repair.search.memory import Memory
from rldoctor.repair.search.moves import Moves, combined, from_remedy
from rldoctor.repair.search.releases import Releases
from rldoctor.repair.search.scratch import Scratch
from rldoctor.repair.search.shrinking import Shrinker
from rldoctor.repair.search.trials import Laboratory, Notebook, Trial

_REPEATS_IF_UNCLEAR, _MOST_SIDE_EFFECTS = 3, 3
_STEADY_ERRORS = ("TypeError", "AttributeError", "ImportError", "ModuleNotFoundError", "OverflowError", "NotFound")


class FlakyError(SearchStoppedError):
    def __init__(self) -> None:
        super().__init__("the command fails only sometimes, so a trial that passes would prove nothing")


@dataclass
class Result:
    notebook: Notebook = field(default_factory=Notebook)
    cure: Trial | None = None
    lead: Lead | None = None
    furthest: Trial | None = None
    stopped: SearchStoppedError | None = None  # with a cure, it only cut the shrinking short
    undated: bool = False
    recalled: bool = False  # an earlier search found the cure, and this one only confirmed it
    seconds: float = 0.0


def search(before: Diagnosis, command: Command, budget: float, say: Callable[[str], None]) -> Result:
    """The user's environment is only read. Whatever happens, no scratch folder or process is left."""
    result, started, interpreter = Result(), time.monotonic(), before.snapshot.interpreter
    releases, memory = Releases(interpreter), Memory(before.snapshot, command)
    try:
        with processes.time_limit(budget), scratch_folder(place_for_clones(interpreter), with_children=True) as folder:
            laboratory = Laboratory(before, command, Scratch(interpreter, folder), result.notebook, say)
            _Experiment(laboratory, releases, result).run(memory.recall())
    except SearchStoppedError as reason:
        result.stopped = reason
    except (OSError, UvError) as error:
        result.stopped = SearchStoppedError(f"the scratch environment could not be kept: {error}")
    if result.cure and not result.stopped and not result.recalled:
        memory.keep(result.cure.moves)
    result.undated, result.seconds = releases.undated, time.monotonic() - started
    return result


class _Experiment:
    def __init__(self, laboratory: Laboratory, releases: Releases, result: Result) -> None:
        self._laboratory, self._releases, self._result = laboratory, releases, result
        self._explorer = Explorer(laboratory, releases)
        snapshot = laboratory.before.snapshot
        self._unfiltered = judge(snapshot, Criteria())
        assert laboratory.unchanged.failure
        self._blame: Blame = assign_blame(laboratory.unchanged.failure, snapshot.distributions)

    def run(self, remembered: Moves) -> None:
        if remembered:
            with contextlib.suppress(RefusedError):
                if (trial := self._laboratory.trial(remembered)).works:
                    self._result.cure, self._result.recalled = trial, True
                    return
        try:
            for working in self._explorer.cures(self._confirmed_failure()):
                if self._make_cure_of(working, _MOST_SIDE_EFFECTS):
                    return
        finally:
            self._result.lead, self._result.furthest = self._explorer.lead, self._explorer.furthest

    def _may_be_chance(self) -> bool:
        exception = self._blame.failure.exception
        steady = exception and exception.type.endswith(_STEADY_ERRORS)
        return not steady and all(match.signature.generic for match in recognise(self._blame.failure))

    def _confirmed_failure(self) -> Trial:
        """Run the command with nothing changed. That also shows which packages it imports."""
        trial = self._laboratory.unchanged
        unclear = self._may_be_chance() and not self._blame.failure.distributions
        for _ in range(_REPEATS_IF_UNCLEAR if unclear else 1):
            trial = self._laboratory.repeat(trial)
            if trial.works:
                raise FlakyError
        return trial

    def _make_cure_of(self, working: Trial, tries: int) -> bool:
        """Shrink a working trial, and mend whatever else it breaks. It is the result if that can be done."""
        if self._may_be_chance() and not self._laboratory.repeat(working).works:
            raise FlakyError
        shrinker = Shrinker(self._laboratory, self._releases, working)
        try:
            shrinker.shrink()
            harmed = self._side_effect(shrinker.best)
        except SearchStoppedError:
            self._result.cure = shrinker.best  # the repair's own verification still stands between it and the user
            raise
        except RefusedError as refusal:
            self._laboratory.notebook.refused.append(str(refusal))
            return False
        if harmed is None:
            self._result.cure = shrinker.best
            return True
        mended = [harmed] if harmed.works else self._explorer.cures(harmed)
        return tries > 0 and any(self._make_cure_of(each, tries - 1) for each in mended)

    def _side_effect(self, cure: Trial) -> Trial | None:
        """None if the cure harms nothing. Otherwise a trial to go on from, in which the harm is mended or shows."""
        after = self._laboratory.examine(cure, live=self._unfiltered.snapshot.live)
        harm = verification.harm_beside_command(self._unfiltered, after)
        if harm is None:
            return None
        for probe in verification.newly_failing(self._unfiltered, after):
            if not (guarded := self._laboratory.guard(cure, probe.module)).works:
                return guarded
        for finding in verification.new_errors(self._unfiltered, after):
            for remedy in (each for each in remedies_of(finding) if not is_outside_scratch(each) and not each.option):
                with contextlib.suppress(RefusedError):
                    mended = self._laboratory.trial(combined(cure.moves, (from_remedy(remedy),)))
                    if mended.works and mended.plan.changes != cure.plan.changes:
                        return mended
        raise RefusedError(f"a change that works was not taken, because {harm}")
