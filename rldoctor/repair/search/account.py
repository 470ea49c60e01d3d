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
    """Say why the command failed, what cures it, and what the cure's trial showed."""
    assert result.cure
    cure = result.cure
    sentences = []
    why = _why_it_failed(cause, blame, packages)
    if why:
        sentences.append(why)
    sentences += _what_it_takes(cure, is_shrunk=not result.stopped)
    for need in result.crossed_bounds:
        sentences.append(f"{need.place} asks for {need}, but nothing within that limit was found to work.")
    if result.stopped:
        sentences.append(f"A smaller change may exist, since the search stopped: {result.stopped}.")
    assert cure.run
    sentences.append(f"In its trial, the command {what_was_seen(cure.run)}{what_it_would_write(cure.run)}")
    sentences.append(_effort(result))
    return " ".join(sentences)


def _why_it_failed(cause: Finding, blame: Blame, packages: Packages) -> str:
    story = narrative.account(blame, lambda name: str(packages.by_name.get(name, name)))
    if cause.id != "program-failed":
        return cause.cause
    if blame.absence:
        return story
    return f"{blame.failure.summary.rstrip('.')}. {story}"


def _what_it_takes(cure: Trial, *, is_shrunk: bool) -> list[str]:
    """Return a sentence for each package whose limit was found by bisection, and one for the rest of the cure."""
    bisected = set()
    if is_shrunk:
        bisected = {move.package for move in cure.moves if move.version}
    sentences = []
    other_changes = []
    for change in cure.plan.changes:
        if change.name in bisected and change.before:
            sentences.append(_limit(change))
        else:
            other_changes.append(change)
    remedy = cure.plan.remedy
    if other_changes or remedy.variables or remedy.virtual_display or is_native(remedy):
        rest = describe_changes(replace(cure.plan, changes=other_changes), 6)
        verb = "also takes" if sentences else "works with"
        sentences.append(f"It {verb} {rest}.")
    return sentences


def _limit(change: Change) -> str:
    assert change.before
    assert change.after
    end = "newest" if Version(change.after) < Version(change.before) else "oldest"
    return f"The {end} {change.name} that works is {change.after}."


def _effort(result: Result) -> str:
    text = f"{counted(len(result.log.trials), 'trial')}, {result.seconds:.0f} s."
    if result.recalled:
        text = f"An earlier search found this; confirming it took {text}"
    if result.undated:
        text += " The index states no release dates, so the order of versions was used."
    return text


def why_no_cure(result: Result, python: str) -> Finding:
    evidence = (*map(_outcome, result.log.trials), *result.log.refused)
    if isinstance(result.stopped, FlakyError):
        cause = "It failed in one run and passed in another with the same packages, so a trial would prove nothing."
        fix = advice("fix its seeds, and see whether it depends on files that an earlier run left")
        return Finding("error", "The command fails only sometimes", cause, fix, evidence, id="command-flaky")
    cause = _what_was_ruled_out(result)
    hint = None if result.stopped else _what_is_left(result, python)
    title = "No change was found that makes the command work"
    return Finding("error", title, cause, hint, evidence, id="no-cure-found")


def _what_was_ruled_out(result: Result) -> str:
    sentences = [_why_it_ended(result)]
    tried = [f"({describe_changes(trial.plan, 3)})" for trial in result.log.trials if trial.moves]
    if tried:
        sentences.append(f"These did not cure it: {listed(tried, 10)}.")
    if result.log.refused:
        sentences.append(f"These could not be tried: {'; '.join(result.log.refused[:4])}.")
    if result.furthest:
        sentences.append(f"It got furthest with {_outcome(result.furthest)}.")
    sentences.append(_effort(result))
    return " ".join(sentences)


def _why_it_ended(result: Result) -> str:
    if result.stopped:
        return f"The search stopped because {result.stopped}."
    if result.log.refused:
        return "Every idea that could be tried was."
    return "Every idea was tried."


def _what_is_left(result: Result, python: str) -> Fix | None:
    """Say where to look next. The user's code is blamed only if the failing line is theirs."""
    failures = [trial.failure for trial in [result.furthest, *result.log.trials] if trial and trial.failure]
    if not failures:
        return None
    wanted = wanted_python(failures[0])
    if wanted in ("older", "newer"):
        return advice(f"use a Python {wanted} than {python}", "rldoctor setup --prefix NEW_FOLDER")
    blame = assign_blame(failures[0])
    is_theirs = blame.in_users_code or (blame.absence and not blame.absent_module)
    if is_theirs and blame.caller and blame.caller.origin == "user":
        return advice(f"change {narrative.place(blame.caller)}: {blame.caller.code}")
    return None


def _outcome(trial: Trial) -> str:
    ending = trial.failure.summary if trial.failure else "works"
    return f"{describe_changes(trial.plan)}: {ending}"


def _trial_as_json(trial: Trial) -> dict[str, object]:
    return {
        "changes": {change.name: change.after for change in trial.plan.changes},
        "variables": list(trial.plan.remedy.variables),
        "system": list(trial.plan.remedy.system),
        "conda": list(trial.plan.remedy.conda),
        "virtual_display": trial.plan.remedy.virtual_display,
        "works": trial.works,
        "error": trial.failure.summary if trial.failure else None,
        "outcome": trial.run and trial.run.outcome,
        "seconds": trial.run and round(trial.run.seconds, 2),
    }


def as_json(result: Result) -> dict[str, object]:
    return {
        "cured": result.cure is not None,
        "recalled": result.recalled,
        "trials": [_trial_as_json(trial) for trial in result.log.trials],
        "refused": result.log.refused,
        "stopped": str(result.stopped) if result.stopped else None,
        "seconds": round(result.seconds, 1),
    }
