"""Cures that were proved in a trial, and that only the user can make."""

import hashlib
import os
from dataclasses import replace

from rldoctor.base.system.folders import state_folder
from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.wording import listed
from rldoctor.diagnose.trial.account import what_was_seen, work_of
from rldoctor.diagnose.trial.display import line_with_display
from rldoctor.installers.cures import remedy_lines
from rldoctor.installers.variables import can_be_saved
from rldoctor.model.failure import Command, Run
from rldoctor.model.findings import Finding, Fix, Remedy, advice
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.plan import Plan
from rldoctor.repair.search.experiment import Result
from rldoctor.repair.search.other_python import OtherPython
from rldoctor.repair.search.source_edits import Patch
from rldoctor.repair.search.trials import describe_changes


def exact_remedy(plan: Plan) -> Remedy:
    """Give the plan's remedy with the very releases that were tried."""
    pins = [change.pin for change in plan.changes if change.after and change.after != change.before]
    return replace(plan.remedy, require=tuple(pins))


def is_ours_to_make(plan: Plan) -> bool:
    return not plan.remedy.virtual_display and all(map(can_be_saved, plan.remedy.variables))


def handover(result: Result, snapshot: Snapshot, command: Command) -> Finding | None:
    """Return a finding for a cure that is the user's to make, if the search proved one."""
    if result.cure and not is_ours_to_make(result.cure.plan):
        return _settings(result.cure.plan, result.cure.run, snapshot, command)
    if result.patch:
        return _edit(result.patch, snapshot, command)
    if result.other_python:
        return _other_python(result.other_python, snapshot, command)
    return None


def _edit(patch: Patch, snapshot: Snapshot, command: Command) -> Finding:
    file = _saved(patch.text)
    commands = remedy_lines(exact_remedy(patch.trial.plan), snapshot)
    commands.append(shell_line(["git", "-C", os.path.abspath(command.folder), "apply", file]))
    cause = "The packages that were tried did not end this failure, but an edit does. Your files were not changed."
    fix = advice("read the patch, and apply it", *commands)
    run = patch.trial.run
    if run and run.failure:
        cause += f" In a trial with it, the command made {work_of(run)}, and then met another fault: "
        title = "The command trains with an edit of your code, until a later fault"
        finding = Finding("error", title, f"{cause}{run.failure.summary}.", fix, id="cure-is-yours")
    else:
        finding = _proved("an edit of your code", cause, run, fix)
    return replace(finding, evidence=tuple(patch.text.splitlines()[:40]))


def _other_python(other: OtherPython, snapshot: Snapshot, command: Command) -> Finding:
    line = command.words[-1] if command.written_words else shell_line(command.words)
    words = ["rldoctor", "setup", "--prefix", f"{snapshot.interpreter.prefix}-py{other.minor}"]
    words += ["--python-version", other.minor, "--run", line]
    for pin in other.pins:
        words += ["--with", pin]
    fix = advice(f"build an environment on Python {other.minor} beside this one", shell_line(words))
    cause = f"No change of packages cured it on Python {snapshot.interpreter.minor}."
    return _proved(f"Python {other.minor}", cause, other.run, fix)


def _settings(plan: Plan, run: Run | None, snapshot: Snapshot, command: Command) -> Finding:
    commands = remedy_lines(exact_remedy(plan), snapshot)
    names = [setting.partition("=")[0] for setting in plan.remedy.variables if not can_be_saved(setting)]
    set_by_shell = [name for name in names if name in os.environ]
    needed_early = [name for name in names if name not in os.environ]
    reasons = []
    if set_by_shell:
        reasons.append(f"Your shell sets {listed(set_by_shell)}, so that is yours to change.")
    if needed_early:
        reasons.append(f"{listed(needed_early)} must be set before Python starts.")
    if plan.remedy.virtual_display:
        commands.append(line_with_display(command.words))
        reasons.append("It opens a window, and this machine has no screen.")
    return _proved(describe_changes(plan, 6), " ".join(reasons), run, advice("run it that way", *commands))


def _proved(change: str, cause: str, run: Run | None, fix: Fix) -> Finding:
    assert run
    cause += f" In a trial with {change}, the command {what_was_seen(run)}"
    return Finding("error", f"The command works with {change}", cause, fix, id="cure-is-yours")


def _saved(patch: str) -> str:
    file = state_folder() / "patches" / f"{hashlib.sha256(patch.encode()).hexdigest()[:12]}.patch"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(patch.encode())
    return str(file)
