"""Running steps in turn within one time limit. Whatever one of them does, the others still get their turn."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rldoctor.base.system import processes
from rldoctor.base.system.own_children import descendants, kill_each
from rldoctor.base.text.reading import peek
from rldoctor.base.text.wording import last_line

Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Verdict:
    status: Status
    note: str = ""


@dataclass(frozen=True)
class Output:
    """What a step's command left behind."""

    status: int
    stdout: Path
    stderr: Path

    @property
    def ending(self) -> str:
        """Give the status and the last thing said, for a command that left no report."""
        said = last_line(peek(self.stderr, 1 << 24)) or last_line(peek(self.stdout, 1 << 24)).strip("= ")
        ending = f"it {processes.Finished(self.status, '', '').ending}"
        if said:
            ending += f": {said}"
        return ending


@dataclass(frozen=True)
class Step:
    name: str
    command: Callable[[float], Sequence[str]]  # from the seconds that it is given
    judge: Callable[[Output], Verdict]
    stdout: str  # the name of the file that takes it
    usual_seconds: float  # kept free for it while earlier steps run
    most_seconds: float
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class StepResult:
    name: str
    status: Status
    note: str
    started: float | None = None  # on the clock of the NVML trace
    seconds: float = 0.0
    command: tuple[str, ...] = ()


def skipped(name: str, why: str) -> StepResult:
    return StepResult(name, "skipped", why)


def allowance(steps: Sequence[Step], left: float) -> float:
    """Return the first step's seconds: all that the others will not need or, when time is short, its fair share."""
    step = steps[0]
    needed = sum(planned.usual_seconds for planned in steps)
    spare = left - (needed - step.usual_seconds)
    return min(step.most_seconds, max(spare, left * step.usual_seconds / needed))


def run_steps(
    plan: Sequence[Step | StepResult], folder: Path, deadline: float, say: Callable[[str], None]
) -> list[StepResult]:
    """Run the steps in turn, and return their results.

    A step whose result is known beforehand is given as that. After Ctrl-C or SIGTERM, no more are started.
    """
    results = []
    interrupted = False
    for number, step in enumerate(plan):
        if isinstance(step, StepResult):
            result = step
        elif interrupted:
            result = skipped(step.name, "the acceptance was interrupted")
        else:
            remaining = [planned for planned in plan[number:] if isinstance(planned, Step)]
            seconds = allowance(remaining, deadline - time.time())
            try:
                say(f"step {number + 1} of {len(plan)}: {step.name}")
                result = _run(step, folder, max(seconds, 0))
            except KeyboardInterrupt:
                result = StepResult(step.name, "failed", "it was interrupted")
                interrupted = True
        note = f": {result.note}" if result.note else ""
        say(f"{result.name} {result.status}{note}")
        results.append(result)
    return results


def _run(step: Step, folder: Path, seconds: float) -> StepResult:
    command = tuple(step.command(seconds))
    started = time.time()
    stdout = folder / step.stdout
    stderr = folder / f"{step.name}.log"
    try:
        with stdout.open("wb") as out, stderr.open("wb") as err:
            variables = {**os.environ, **step.variables}
            process = processes.start(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=variables)
        try:
            status = process.wait(seconds)
        finally:
            left_running = descendants(process.pid) if process.poll() is None else []
            processes.kill(process)
            kill_each(left_running)  # one left on the GPU would spoil the next step
        verdict = step.judge(Output(status, stdout, stderr))
    except subprocess.TimeoutExpired:
        verdict = Verdict("failed", f"it did not finish in the {seconds:.0f} s that it could be given")
    except OSError as error:
        verdict = Verdict("failed", str(error))
    return StepResult(step.name, verdict.status, verdict.note, started, time.time() - started, command)
