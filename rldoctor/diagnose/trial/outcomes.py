"""From what was observed of a run to its outcome, and to the failure that the rules and the search read."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rldoctor.base.system.processes import Finished
from rldoctor.base.text.wording import listed
from rldoctor.diagnose.collect.failure_evidence import failure_in
from rldoctor.diagnose.trial.deaths import as_traceback, without_our_frames
from rldoctor.diagnose.trial.observing import Observation
from rldoctor.diagnose.trial.records import Stack
from rldoctor.model.failure import Command, Failure, Obstacle, Outcome, Raised, Run
from rldoctor.model.snapshot import Distribution, Interpreter
from rldoctor.readers.failures.owners import provider_of
from rldoctor.readers.failures.tracebacks import KEPT_OUTPUT

_LEAST_STILL_SECONDS = 3.0
_WAITS_FOR_A_CHILD = re.compile(r"[/\\](multiprocessing|concurrent)[/\\]|[/\\]subprocess\.py$")
_WANTS_INPUT = re.compile(r"EOFError: EOF when reading a line|BdbQuit|(?s:getpass\.py.*EOFError)|exceptions\.Abort")
_REFUSED_WRITE = re.compile(r"Permission ?denied|Read-only file system|cannot be opened", re.IGNORECASE)
_REFUSED_BY_A_SHELL = re.compile(r"(?:: |create )([^:]+): Permission denied")
_NEVER_STARTED = re.compile(r"(?m)^\S*python\S*: can't open file .*|^\S*sh: .*: (command )?not found$")
_PATH = re.compile(r"(?<![\w.])/[^\s'\":;,)]+")
# Without root, an overlay can't copy up another's file, or rename a folder that was there before.
_BEYOND_AN_OVERLAY = re.compile(r"too large for defined data type|Invalid cross-device link|Device or resource busy: '")


@dataclass(frozen=True)
class Interpretation:
    """It reads one observation, for a command in an environment."""

    command: Command
    interpreter: Interpreter
    distributions: Sequence[Distribution]
    seen: Observation
    had_overlays: bool

    def run(self) -> Run:
        seen = self.seen
        outcome, failure = self._outcome()
        if failure:
            failure.command = list(self.command.words)
        installed = {module for each in self.distributions for module in each.modules}
        ours = (module for module in seen.modules if module.partition(".")[0] in installed)
        providers = (provider_of(module, self.distributions) for module in ours)
        return Run(
            list(self.command.words),
            seconds=seen.seconds,
            outcome=outcome,
            failure=failure,
            working_seconds=seen.working_seconds,
            steps=seen.counts.steps or None,
            updates=seen.counts.updates or None,
            steps_per_second=seen.steps_per_second,
            device=seen.device,
            imported=sorted({provider.name for provider in providers if provider}),
            missed_imports=seen.missed_imports,
        )

    def met_a_limit_of_overlays(self) -> bool:
        return self.had_overlays and self._has_failed() and bool(_BEYOND_AN_OVERLAY.search(self._last_words()))

    def _has_failed(self) -> bool:
        return bool(self.seen.death or self.seen.status)

    def _outcome(self) -> tuple[Outcome, Failure | None]:
        seen, prefix = self.seen, self.interpreter.prefix
        if seen.prefixes and os.path.realpath(prefix) not in seen.prefixes:
            reason = f"it ran the Python in {listed(sorted(seen.prefixes))}, and never that in {prefix}"
            return "unproven", self._obstructed("other-environment", reason)
        if self._has_failed():
            return self._after_a_failure()
        if not seen.prefixes and (printed := self._failure_in(seen.output)).frames:
            return "failed", printed  # no observer could be loaded, so a printed traceback is all that there is
        missing = _NEVER_STARTED.search(self._last_words())
        if missing and not seen.verdict and (not seen.prefixes or "open file" in missing[0]):
            failure = self._failure_in(seen.output)  # a pipe has hidden the status
            failure.ending = f"never started: {missing[0]}"
            return "failed", failure
        if seen.verdict and seen.verdict.outcome == "stalled":
            return "stalled", self._stall()
        if seen.verdict and seen.verdict.obstacle:
            return "unproven", self._obstructed(seen.verdict.obstacle, seen.verdict.reason)
        earlier = self.command.earlier_failure
        if earlier and earlier.used_gpu and seen.device == "cpu":
            return "unproven", self._obstructed("lost-gpu", f"its work moved from {earlier.device} to the CPU")
        return seen.verdict.outcome if seen.verdict else "finished", None

    def _after_a_failure(self) -> tuple[Outcome, Failure]:
        seen = self.seen
        if not seen.death and seen.stacks and seen.still_seconds >= _LEAST_STILL_SECONDS:
            return "stalled", self._stall()  # something like `timeout` has ended a hang
        failure = self._failure_in(seen.output)
        if seen.death:
            heard = self._failure_in(seen.death.traceback)
            # A plain exit tells less than a traceback that was printed before it.
            is_plain_exit = bool(heard.exception and heard.exception.type == "SystemExit")
            if heard.chain and not is_plain_exit:
                if heard.summary not in failure.output:
                    failure.output = f"{failure.output}\n{seen.death.traceback}"[-KEPT_OUTPUT:]
                heard.output, failure = failure.output, heard
        if seen.status:
            failure.ending = Finished(seen.status, "", "").ending
        elif seen.death:
            failure.ending = f"lost {seen.death.subject}"

        if _WANTS_INPUT.search(seen.death.traceback if seen.death else self._last_words()):
            failure.obstacle = "input"
            return "stalled", failure
        if self.met_a_limit_of_overlays() or self._met_our_refusal():
            failure.obstacle = "denied-write"
            return "unproven", failure
        return "failed", failure

    def _last_words(self) -> str:
        """Give the error that ended the run, and what a program that it had started said just before."""
        text = self.seen.output + (self.seen.death.traceback if self.seen.death else "")
        lines = [line for line in text.strip().splitlines() if not line.startswith(("  ", "Traceback"))]
        return "\n".join(lines[-4:])

    def _met_our_refusal(self) -> bool:
        """A write that the user could not make outside a trial either is the program's own trouble."""
        for line in self._last_words().splitlines():
            refusal = _REFUSED_WRITE.search(line)
            if not refusal or (self.had_overlays and "only" not in refusal[0]):
                continue
            named = re.findall(r"'([^']+)'", line) or _REFUSED_BY_A_SHELL.findall(line) or _PATH.findall(line)
            if any(_user_may_write(os.path.join(self.command.folder, path)) for path in named[-1:]):
                return True
        return False

    def _stall(self) -> Failure:
        seen = self.seen
        message = f"it stopped moving, and stood still for {seen.still_seconds:.0f} s"
        stacks = sorted(seen.stacks, key=_waits_for_another_process)
        failure = self._failure_in(as_traceback(stacks[0] if stacks else [], f"Stalled: {message}"))
        failure.chain = failure.chain or [Raised("Stalled", message)]
        # The most telling stack comes last, where a reader of tracebacks looks first.
        shown = [as_traceback(stack, "").partition("\n")[2] for stack in reversed(stacks[:3])]
        failure.output = "".join([seen.output[-2000:], *(f"\nA process stood at:\n{text}" for text in shown)])
        return failure

    def _obstructed(self, obstacle: Obstacle, reason: str) -> Failure:
        return Failure(output=self.seen.output[-KEPT_OUTPUT:], ending=f"proved nothing: {reason}", obstacle=obstacle)

    def _failure_in(self, text: str) -> Failure:
        return failure_in(without_our_frames(text), self.distributions, self.command.folder)


def _waits_for_another_process(stack: Stack) -> bool:
    """Such a process is rarely the cause. The one that it waits for is."""
    outside_waits = [place for place in stack if not place.file.endswith(("threading.py", "selectors.py"))]
    return any(_WAITS_FOR_A_CHILD.search(place.file) for place in outside_waits[-1:])


def _user_may_write(path: str) -> bool:
    """A script that may not be executed gives the same words, and is no write."""
    path = os.path.abspath(path)
    if path.endswith((".sh", ".py", ".x86_64")):
        return False
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.access(path, os.W_OK)
