"""What the trial of the user's command showed, where it did not simply fail."""

from collections.abc import Iterator

from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.wording import last_line, listed
from rldoctor.model.failure import Failure, Frame, Obstacle
from rldoctor.model.findings import Finding, Fix, advice
from rldoctor.readers.failures import narrative
from rldoctor.registry.rules import Case, Layer, rule


def _obstructed_by(case: Case, *obstacles: Obstacle) -> Failure | None:
    """Return the command's failure, if it came from one of these obstacles."""
    run = case.snapshot.run
    if run and run.failure and run.failure.obstacle in obstacles:
        return run.failure
    return None


def _no_fault_of_a_package(failure: Failure, title: str, cause: str, fix: Fix) -> Finding:
    evidence = tuple(failure.output.strip().splitlines()[-8:])
    return Finding("error", title, cause, fix, evidence, stands_alone=True, stops_command=True)


@rule("program-stalled", Layer.RUN)
def program_stalled(case: Case) -> Iterator[Finding]:
    """The command given with --run stopped moving: no steps, no work and no new output. Its stack shows where."""
    run = case.snapshot.run
    if not run or run.outcome != "stalled" or not run.failure or run.failure.obstacle:
        return
    failure = run.failure
    line = shell_line(run.command)
    innermost = _innermost_frame(failure)
    title = "the program hangs"
    if innermost:
        title += f" in {narrative.who(innermost)}"
    search = shell_line(["rldoctor", "fix", "--run", line])
    yield Finding(
        "error",
        title,
        _describe_stall(failure, line, case),
        advice("search for releases with which it goes on; if it is only slow there, raise --run-for", search),
        tuple(failure.output.strip().splitlines()[-12:]),
        tuple(failure.distributions),
        stops_command=True,
    )


def _innermost_frame(failure: Failure) -> Frame | None:
    """Return the innermost frame that is not in Python's own code."""
    for frame in reversed(failure.frames):
        if frame.origin != "python":
            return frame
    return None


def _describe_stall(failure: Failure, line: str, case: Case) -> str:
    sentences = [f"`{line}` is stuck: {failure.summary.partition(': ')[2]}."]
    innermost = _innermost_frame(failure)
    if innermost and innermost.distribution:
        sentences.append(f"It waits in {narrative.who(innermost, case.named)} ({narrative.place(innermost)}).")
    own_frames = [frame for frame in failure.frames if frame.origin == "user"]
    if own_frames:
        sentences.append(f"Your code is at {narrative.place(own_frames[-1])}: `{own_frames[-1].code}`.")
    if failure.is_in_forked_worker:
        sentences.append("That is in a forked worker, which has none of its parent's threads.")
    if failure.distributions:
        sentences.append(f"Suspect {listed(map(case.named, failure.distributions))}.")
    return " ".join(sentences)


@rule("program-unproven", Layer.RUN)
def program_unproven(case: Case) -> Iterator[Finding]:
    """The command given with --run never got far enough to show that it works, even with more time."""
    failure = _obstructed_by(case, "time", "short-of-failure", "lost-gpu")
    if failure:
        cause = f"`{shell_line(failure.command)}` {failure.ending}."
        fix = advice("give it longer with --run-for, and --budget for a search; or give a command that starts sooner")
        yield _no_fault_of_a_package(failure, "the program was not seen to work", cause, fix)


@rule("program-needs-input", Layer.RUN)
def program_needs_input(case: Case) -> Iterator[Finding]:
    """The command given with --run asks a question or starts a debugger, and a trial has no keyboard."""
    failure = _obstructed_by(case, "input")
    if failure:
        asking = _innermost_frame(failure)
        where = f" at {narrative.place(asking)} (`{asking.code}`)" if asking else ""
        cause = f"`{shell_line(failure.command)}` waits for input{where}, and a trial has no keyboard."
        fix = advice('pass an option that skips the question, or pipe the answer in: --run "echo y | python train.py"')
        yield _no_fault_of_a_package(failure, "the program waits for input", cause, fix)


@rule("command-in-other-environment", Layer.RUN)
def command_in_other_environment(case: Case) -> Iterator[Finding]:
    """The command given with --run started another environment's Python, so it says nothing about this one."""
    failure = _obstructed_by(case, "other-environment")
    if failure:
        cause = f"`{shell_line(failure.command)}` {failure.ending}."
        fix = advice("name that environment with --python, or install the command's program in this one")
        yield _no_fault_of_a_package(failure, "the command runs in another environment", cause, fix)


@rule("trial-write-denied", Layer.RUN)
def trial_write_denied(case: Case) -> Iterator[Finding]:
    """The command's trial ended at a write that rldoctor denied and could not divert. The program is not at fault."""
    failure = _obstructed_by(case, "denied-write")
    if failure:
        said = failure.summary if failure.exception else last_line(failure.output)
        cause = (
            f"`{shell_line(failure.command)}` tried to change a file that a trial must leave as it is, and stopped "
            f"there: {said.rstrip('.')}. That is no fault of the program's."
        )
        fix = advice("for the trial, send its output to a folder in the project; `rldoctor watch` runs it for real")
        yield _no_fault_of_a_package(failure, "the trial could not go on", cause, fix)


@rule("program-on-cpu", Layer.RUN)
def program_on_cpu(case: Case) -> Iterator[Finding]:
    """The command given with --run made its updates on the CPU, although this machine has a GPU."""
    run = case.snapshot.run
    if run and run.works and run.device == "cpu" and case.gpus:
        yield Finding(
            "error" if case.require_gpu else "info",
            "The program ran on the CPU",
            f"`{shell_line(run.command)}` did its work on the CPU, beside the {case.gpus[0].name}.",
            advice("if that is not what you meant, pass its option for the device, or put the model on cuda"),
            costs_gpu=True,
        )
