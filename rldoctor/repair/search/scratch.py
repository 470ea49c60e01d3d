"""The environment in which trials run: a clone that takes on one plan at a time."""

import os
import re
from dataclasses import replace
from pathlib import Path

from rldoctor.base import probes
from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.diagnose.trial.display import NoDisplayError
from rldoctor.diagnose.trial.running import StandIn, run_trial
from rldoctor.installers.pip import Pip
from rldoctor.installers.unpacking import with_files_of
from rldoctor.installers.uv_errors import UvError
from rldoctor.installers.variables import with_settings
from rldoctor.model.failure import Command, Run
from rldoctor.model.findings import Remedy
from rldoctor.model.snapshot import Distribution, Snapshot
from rldoctor.repair import staging
from rldoctor.repair.errors import RepairError
from rldoctor.repair.plan import Change, Plan
from rldoctor.repair.recovery import files
from rldoctor.repair.search.cloning import clone_environment
from rldoctor.repair.search.errors import RefusedError, meaning_of
from rldoctor.repair.search.native_packages import CondaChange, NativePackages


class Scratch:
    """Files are only ever unlinked or linked here, never written into, since the user's environment shares them."""

    def __init__(self, original: Snapshot, folder: Path) -> None:
        self._original = original.interpreter
        self._folder = folder
        self._clone = clone_environment(self._original, folder)
        self._native = NativePackages(original, folder)
        self.interpreter = self._clone.interpreter
        Path(self.interpreter.site[0], probes.OBSERVER_HOOK_FILE).write_text(probes.observer_hook(), encoding="ascii")
        self._changes: list[Change] = []
        self._conda_specs: tuple[str, ...] = ()
        self._needs_display = False
        self.variables = dict(os.environ)  # the user's, as the plan would leave them
        self._arrived: list[str] = []
        self._displaced: list[str] = []
        self.distributions = self._read()

    def take_on(self, plan: Plan) -> None:
        """Make the clone what the user's environment would be after the plan, with the repair's own staging."""
        self._needs_display = plan.remedy.virtual_display
        self.variables = with_settings(os.environ, plan.remedy.variables)
        if plan.remedy.system:
            self.variables = with_files_of(self._native.system_root(plan.remedy.system), self.variables)
        changes = [replace(change, conda_spec=None) for change in plan.changes]  # wheels stand in for conda's builds
        if changes == self._changes and plan.remedy.conda == self._conda_specs and not plan.remedy.delete:
            return
        conda_change = self._native.conda_change(plan.remedy.conda) if plan.remedy.conda else None
        stray = tuple(map(self.redirected, plan.remedy.delete))
        plan = replace(plan, changes=changes, remedy=replace(plan.remedy, delete=stray))
        self._restore()
        pins = [change.pin for change in plan.downloads]
        pip = Pip(self.interpreter.executable, exact=pins, index=plan.index, prefix=self._original.prefix)
        try:
            incoming = staging.stage(pip, Remedy(), self.interpreter, str(self._folder / "stage"))
        except RepairError as error:
            cause = error.__cause__
            if isinstance(cause, UvError):
                raise meaning_of(cause) from error
            raise RefusedError(str(error)) from error
        self._make_way(staging.outgoing(plan, self.interpreter), list(incoming))
        for path, staged in incoming.items():
            files.move(staged, path)
        self._changes = changes
        if conda_change:
            self._take_on_condas_packages(conda_change)
        self._conda_specs = plan.remedy.conda
        self.distributions = self._read()

    def _take_on_condas_packages(self, change: CondaChange) -> None:
        """Link conda's packages in. They are not moved, since their files name the folder they were unpacked in."""
        prefix = self.interpreter.prefix
        incoming = {os.path.join(prefix, path): source for path, source in change.incoming.items()}
        outgoing = [os.path.join(prefix, path) for path in change.outgoing]
        self._make_way(outgoing, list(incoming))
        for path, source in incoming.items():
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._clone.linker.link(source, path)

    def _make_way(self, outgoing: list[str], incoming: list[str]) -> None:
        """Remove what is to go or to be replaced, and note both lists for `_restore`."""
        leaving = [path for path in dict.fromkeys([*outgoing, *incoming]) if os.path.lexists(path)]
        self._arrived += incoming
        self._displaced += leaving
        self._remove(leaving)

    def run(self, command: Command) -> Run:
        """Run a command here, with every mention of the original environment turned into one of the clone."""
        variables = {name: self.redirected(value) for name, value in self.variables.items()}
        words = tuple(self._redirected_word(word, command.folder) for word in command.words)
        stand_in = StandIn(self._original, self._clone.renames)
        moved = replace(command, words=words, needs_display=command.needs_display or self._needs_display)
        try:
            run = run_trial(moved, self.interpreter, self.distributions, variables, stand_in)
        except NoDisplayError as error:
            raise RefusedError(str(error)) from error
        run.command = list(command.words)
        run.writes = [path.replace(self.interpreter.prefix, self._original.prefix) for path in run.writes]
        if run.failure:
            run.failure.command = run.command
        return run

    def redirected(self, text: str) -> str:
        """Return the text with the clone's paths in the place of the original's."""
        for old, new in self._clone.renames.items():
            whole_path = rf"(?<![\w.-]){re.escape(old)}(?![\w.-])"  # not /env in /env2
            text = re.sub(whole_path, new.replace("\\", r"\\"), text)
        return text

    def _redirected_word(self, word: str, folder: str) -> str:
        """Redirect one word of a command. A relative path such as .venv/bin/python names the original too."""
        absolute = os.path.abspath(os.path.join(folder, word))
        if os.path.dirname(word) and os.path.isfile(absolute) and self.redirected(absolute) != absolute:
            return self.redirected(absolute)
        return self.redirected(word)

    def _restore(self) -> None:
        self._remove(self._arrived)
        for path in self._displaced:
            original = self._clone.original_of(path)
            if original and os.path.lexists(original):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                Path(path).unlink(missing_ok=True)
                self._clone.linker.link(original, path)
        self._changes = []
        self._arrived = []
        self._displaced = []
        self._conda_specs = ()
        self.distributions = self._read()

    def _remove(self, paths: list[str]) -> None:
        for path in paths:
            Path(path).unlink(missing_ok=True)
        files.tidy(paths, [self.interpreter.prefix, self.interpreter.scripts, *self.interpreter.site])

    def _read(self) -> list[Distribution]:
        return [found.facts for found in read_distributions(self.interpreter, [])]
