"""What a search found, in words: the cause, the cure and the proof, or what was ruled out."""

from dataclasses import replace

from packaging.version import Version

from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.trial.account import what_it_would_write, what_was_seen
from rldoctor.model.findings import Finding, Fix, advice
from rldoctor.model.packages import Packages
from rldoctor.readers.failures import narrative
from rldoctor.readers.failures.blame import Blame, assign_blame
from rldoctor.readers.failures.python_version import wanted_python
from rldoctor.repair.plan import Change
from rldoctor.repair.search.experiment import FlakyError, Result
from rldoctor.repair.search.native_packages import is_native
from rldoctor.repair.search.trials import Trial, describe_changes


def cause_and_proof(cause: Finding, blame: Blame, result: Result, packages: Packages) -> str:
    assert result.cure
    cure = result.cure
    why = narrative.account(blame, lambda name: str(packages.by_name.get(name, name)))
    if cause.id != "program-failed":
        why = cause.cause
    elif not blame.absence:
        why = f"{blame.failure.summary.rstrip('.')}. {why}"
    bisected = set() if result.stopped else {move.package for move in cure.moves if move.version}
    limits = [_limit(change) for change in cure.plan.changes if change.name in bisected and change.before]
    others = [change for change in cure.plan.changes if change.name not in bisected or not change.before]
    remedy = cure.plan.remedy
    if others or remedy.variables or remedy.virtual_display or is_native(remedy):
        rest = describe_changes(replace(cure.plan, changes=others), 6)
        limits.append(f"It {'also takes' if limits else 'works with'} {rest}.")
    for need in result.crossed_bounds:
        limits.append(f"{need.place} asks for {need}, but nothing within that limit was found to work.")
    if result.stopped:
        limits.append(f"A smaller change may exist, since the search stopped: {result.stopped}.")
    assert cure.run
    seen = f"In its trial, the command {what_was_seen(cure.run)}{what_it_would_write(cure.run)}"
    return " ".join(filter(None, [why, *limits, seen, _effort(result)]))


def _limit(change: Change) -> str:
    assert change.before
    assert change.after
    end = "newest" if Version(change.after) < Version(change.before) else "oldest"
    return f"The {end} {change.name} that works is {change.after}."


def _effort(result: Result) -> str:
    dates = " The index states no release dates, so the order of versions was used." if result.undated else ""
    earlier = "An earlier search found this; confirming it took " if result.recalled else ""
    return f"{earlier}{counted(len(result.log.trials), 'trial')}, {result.seconds:.0f} s.{dates}"


def why_no_cure(result: Result, python: str) -> Finding:
    evidence = (*map(_outcome, result.log.trials), *result.log.refused)
    if isinstance(result.stopped, FlakyError):
        cause = "It failed in one run and passed in another with the same packages, so a trial would prove nothing."
        fix = advice("fix its seeds, and see whether it depends on files that an earlier run left")
        return Finding("error", "The command fails only sometimes", cause, fix, evidence, id="command-flaky")
    tried = [describe_changes(trial.plan, 3) for trial in result.log.trials if trial.moves]
    sentences = [
        f"The search stopped because {result.stopped}." if result.stopped else _all_that_was_tried(result),
        f"These did not cure it: {listed((f'({each})' for each in tried), 10)}." if tried else "",
        f"These could not be tried: {'; '.join(result.log.refused[:4])}." if result.log.refused else "",
        f"It got furthest with {_outcome(result.furthest)}." if result.furthest else "",
        _effort(result),
    ]
    hint = None if result.stopped else _what_is_left(result, python)
    title = "No change was found that makes the command work"
    return Finding("error", title, " ".join(filter(None, sentences)), hint, evidence, id="no-cure-found")


def _all_that_was_tried(result: Result) -> str:
    return "Every idea that could be tried was." if result.log.refused else "Every idea was tried."


def _what_is_left(result: Result, python: str) -> Fix | None:
    """Say where to look next. The user's code is blamed only if the failing line is theirs."""
    failures = [trial.failure for trial in [result.furthest, *result.log.trials] if trial and trial.failure]
    if not failures:
        return None
    if (wanted := wanted_python(failures[0])) in ("older", "newer"):
        return advice(f"use a Python {wanted} than {python}", "rldoctor setup --prefix NEW_FOLDER")
    blame = assign_blame(failures[0])
    is_theirs = blame.in_users_code or (blame.absence and not blame.absent_module)
    if is_theirs and blame.caller and blame.caller.origin == "user":
        return advice(f"change {narrative.place(blame.caller)}: {blame.caller.code}")
    return None


def _outcome(trial: Trial) -> str:
    return f"{describe_changes(trial.plan)}: {trial.failure.summary if trial.failure else 'works'}"


def as_json(result: Result) -> dict[str, object]:
    trials = [
        {
            "changes": {change.name: change.after for change in trial.plan.changes},
            "variables": list(trial.plan.remedy.variables),
            "system": list(trial.plan.remedy.system),
            "conda": list(trial.plan.remedy.conda),
            "works": trial.works,
            "error": trial.failure.summary if trial.failure else None,
            "outcome": trial.run and trial.run.outcome,
            "seconds": trial.run and round(trial.run.seconds, 2),
        }
        for trial in result.log.trials
    ]
    return {
        "cured": result.cure is not None,
        "recalled": result.recalled,
        "trials": trials,
        "refused": result.log.refused,
        "stopped": str(result.stopped) if result.stopped else None,
        "seconds": round(result.seconds, 1),
    }
