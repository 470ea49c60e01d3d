"""What a trial showed, in words and as JSON."""

import os

from rldoctor.base.text.wording import counted, listed
from rldoctor.model.failure import Run


def what_was_seen(run: Run) -> str:
    """Complete a sentence about a run that works, whose subject is the command."""
    work = work_of(run)
    if run.outcome == "finished":
        return f"ran to its end, with {work}." if work else "ran to its end."
    later = "What it does later was not seen; --run-for looks further."
    if run.outcome == "training":
        return f"was still training after {run.seconds:.0f} s: {work}. {later}"
    counts = f"its counts had stopped rising at {work}" if work else "no steps or updates could be counted"
    return f"was still at work after {run.seconds:.0f} s, but {counts}. {later}"


def work_of(run: Run) -> str:
    counts = [counted(count, noun) for count, noun in ((run.steps, "step"), (run.updates, "update")) if count]
    if not counts or not run.device:
        return listed(counts)
    return f"{listed(counts)} on {'the CPU' if run.device == 'cpu' else run.device}"


def what_it_would_write(run: Run) -> str:
    """Give a sentence that begins with a space, or nothing."""
    if not run.writes:
        return ""
    here = os.getcwd() + os.sep
    names = [path.removeprefix(here) for path in run.writes[:4]]
    if run.write_count > len(names):
        names.append(f"{run.write_count - len(names):,} more")
    return f" This was a trial, so its changes to {listed(names)} were thrown away."


def as_json(run: Run) -> dict[str, object]:
    return {
        "command": run.command,
        "works": run.works,
        "outcome": run.outcome,
        "steps": run.steps,
        "updates": run.updates,
        "device": run.device,
        "seconds": round(run.seconds, 2),
        "error": run.failure.summary if run.failure else None,
        "isolation": run.isolation,
        "writes": run.writes,
        "write_count": run.write_count,
    }
