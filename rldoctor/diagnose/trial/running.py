"""One trial of the user's command: it is isolated, observed, judged and stopped."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system.debug import debug
from rldoctor.base.system.folders import cache_folder, is_within
from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial import warden
from rldoctor.diagnose.trial.activation import prepare_start
from rldoctor.diagnose.trial.caches import Caches
from rldoctor.diagnose.trial.copies import has_landlock
from rldoctor.diagnose.trial.display import virtual_display
from rldoctor.diagnose.trial.layers import Layer
from rldoctor.diagnose.trial.observing import Observation, Observer
from rldoctor.diagnose.trial.outcomes import Interpretation
from rldoctor.diagnose.trial.sandbox import Sandbox, open_sandbox
from rldoctor.model.failure import Command, Run
from rldoctor.model.snapshot import Distribution, Interpreter

_MOST_WRITES_LISTED = 50


@dataclass(frozen=True)
class StandIn:
    """The trial's environment is a changed copy of this one. A launcher that starts the original gets the copy."""

    original: Interpreter
    renames: dict[str, str]


def run_trial(
    command: Command,
    interpreter: Interpreter,
    distributions: Sequence[Distribution],
    variables: Mapping[str, str] = os.environ,
    stand_in: StandIn | None = None,
) -> Run:
    """Run it as if the environment were activated. What it writes is thrown away, and nothing of it is left running."""
    try:
        with contextlib.ExitStack() as stack:
            if command.needs_display:
                variables = {**variables, "DISPLAY": stack.enter_context(virtual_display())}
            return _Trial(open_sandbox(), command, interpreter, distributions, variables, stand_in).run()
    except OSError as error:
        raise UsageError(f"the trial of `{shell_line(command.words)}` could not be set up: {error}") from error


@dataclass(frozen=True)
class _Trial:
    sandbox: Sandbox
    command: Command
    interpreter: Interpreter
    distributions: Sequence[Distribution]
    variables: Mapping[str, str]
    stand_in: StandIn | None

    def run(self) -> Run:
        run, needs_a_copy = self._attempt(with_overlays=self.sandbox.suits_overlays(self.command.folder))
        if needs_a_copy and has_landlock():
            debug("the program does what an overlay can't, so its trials run in a copy from now on")
            self.sandbox.has_overlays = False
            run, _ = self._attempt(with_overlays=False)
        return run

    def _attempt(self, *, with_overlays: bool) -> tuple[Run, bool]:
        """Give the run, and whether it met a limit of overlays."""
        project = os.path.realpath(self.command.folder)
        not_caches = [project, os.path.realpath(self.interpreter.prefix), os.path.realpath(cache_folder())]
        caches = Caches(self.sandbox.folder / f"caches-{int(with_overlays)}", not_caches)
        with self.sandbox.new_layer(overlays=with_overlays) as layer:
            caches.lend_to(layer)
            seen = self._observe(layer)
            interpretation = Interpretation(self.command, self.interpreter, self.distributions, seen, with_overlays)
            run = interpretation.run()
            writes = layer.changes(ignored=[*caches.found_in(layer.tree), str(self.sandbox.folder)])
            writes.sort(key=lambda path: not is_within(path, project))
            run.writes, run.write_count, run.isolation = writes[:_MOST_WRITES_LISTED], len(writes), layer.name
            if not (layer.records / warden.FORCED).exists():  # or a cache may hold half a file, or a lock
                caches.take_back_from(layer)
        return run, interpretation.met_a_limit_of_overlays()

    def _observe(self, layer: Layer) -> Observation:
        words, variables = prepare_start(self.command, self.interpreter, self.variables, layer.records)
        debug(f"running {shell_line(words)[:2000]}, with {layer.name}")
        folder, bytecode = os.path.abspath(self.command.folder), str(self.sandbox.bytecode)
        orders = warden.Orders(words, variables, folder, str(layer.records), str(self.sandbox.folder))
        real = self.stand_in.original if self.stand_in else self.interpreter
        site = next(filter(os.path.isdir, real.site), "")
        settings = {"trial": True, "bytecode": bytecode, **layer.prepare(orders, site, bytecode)}
        for path, text in self.command.edits:
            place = Path(layer.place_for(os.path.realpath(path)))
            place.unlink(missing_ok=True)  # it may be a link to the real file
            place.write_bytes(text.encode())
        if self.stand_in:
            settings["candidate"] = {
                "original_prefix": os.path.realpath(real.prefix),
                "python": self.interpreter.executable,
                "renames": self.stand_in.renames,
            }
        (layer.records / "settings").write_text(ascii(settings), encoding="ascii")
        observation = Observer(self.command, orders, layer).observe()
        if refusal := peek(layer.records / warden.REFUSED):
            raise OSError(refusal)
        return observation
