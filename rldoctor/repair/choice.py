"""Which of a finding's remedies to take. It is the one that `check` printed, unless that one cannot be had."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from rldoctor.base.system.debug import debug
from rldoctor.base.text.wording import listed
from rldoctor.installers.conda import find_conda
from rldoctor.installers.uv import UvError
from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.evidence import is_own_build
from rldoctor.model.findings import Remedy, merged
from rldoctor.model.requirements import is_valid_name, parsed
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.fitting import resolve

Versions = dict[str, str | None]  # None stands for a removal
_WHEEL_NEEDED = re.compile(r"([a-z][\w-]*)(?:\[[\w,-]+\])?\S* depends on (nvidia-[\w-]+)")


@dataclass(frozen=True)
class Choice:
    remedy: Remedy
    versions: Versions  # for this remedy together with those already chosen
    passed_over: str | None  # why the first remedy was not taken


@dataclass(frozen=True)
class Refusal:
    reason: str
    index_is_down: bool = False


def choose(snapshot: Snapshot, base: Remedy, so_far: Versions, remedies: Iterable[Remedy]) -> Choice | Refusal:
    """Take the first remedy that can be added to `base`. If none can, say why the first cannot."""
    refusals: list[Refusal] = []
    for remedy in remedies:
        if remedy.torch_variant and any(each.index_is_down for each in refusals):
            continue
        outcome = _attempt(snapshot, base, so_far, remedy)
        if not isinstance(outcome, Refusal):
            return Choice(remedy, outcome, refusals[0].reason if refusals else None)
        debug(f"passed over the remedy {listed(remedy.require) or remedy}: {outcome.reason}")
        refusals.append(outcome)
    return refusals[0]


def _attempt(snapshot: Snapshot, base: Remedy, so_far: Versions, remedy: Remedy) -> Versions | Refusal:
    together = merged(base, remedy)
    if obstacle := _obstacle(together, {each.name for each in snapshot.distributions}):
        return Refusal(obstacle)
    try:
        versions = resolve(snapshot, together) if remedy.require else so_far
    except UvError as error:
        return Refusal(_why_unresolved(error, remedy), bool(remedy.torch_variant) and not error.unsatisfiable)
    fresh = {name: after for name, after in all_changes(snapshot, remedy, versions).items() if name not in so_far}
    reason = objection(snapshot, fresh, chosen=bool(remedy.option))
    return Refusal(reason) if reason else versions


def all_changes(snapshot: Snapshot, remedy: Remedy, versions: Versions) -> Versions:
    """Add what the remedy removes or reinstalls to the versions that were resolved for it."""
    installed = snapshot.versions
    return {**dict.fromkeys(remedy.remove), **{name: installed[name] for name in remedy.reinstall}, **versions}


def objection(snapshot: Snapshot, versions: Versions, *, chosen: bool) -> str | None:
    """Say why these changes are not ours to make. Only one that the user has chosen may go back a major release."""
    for found in snapshot.distributions:
        if found.name not in versions:
            continue
        after = versions[found.name]
        if is_own_build(found):
            return f"{found} is your own copy, not the index's, so it is not replaced"
        goes_back = after and numbers(after)[:1] < numbers(found.version)[:1]
        if goes_back and family(found.name) in ("torch", "tensorflow") and not chosen:
            return f"it would take {found} back to {after}, another major release"
        if conda_spec(snapshot, found.name, after) and not find_conda():
            return f"conda installed {found.name}, and no conda, mamba or micromamba is on PATH"
    return None


def conda_spec(snapshot: Snapshot, name: str, after: str | None) -> str | None:
    """conda changes what it installed, and puts back what pip replaced."""
    record = next((record for record in snapshot.conda if record.distribution == name), None)
    if not record or not after:
        return None
    condas = [
        each.version for each in snapshot.distributions if each.name == name and each.installer not in ("pip", "uv")
    ]
    if not condas and not (record.version == after and find_conda()):
        return None
    # conda's 2.4.1 may call itself 2.4.1.post300.
    return f"{record.name}=={record.version if after in condas else after}"


def _obstacle(remedy: Remedy, installed: set[str]) -> str | None:
    if bad := [name for name in remedy.reinstall if not is_valid_name(name) or name not in installed]:
        return f"{bad[0]!r} is not a package's name"
    if bad := [text for text in remedy.require if not parsed(text)]:
        return f"{bad[0]!r} is not a requirement"
    return "no conda, mamba or micromamba is on PATH" if remedy.conda and not find_conda() else None


def _why_unresolved(error: UvError, remedy: Remedy) -> str:
    reason = error.reason.replace("rldoctor-environment==0", "the environment")
    if not error.unsatisfiable:
        return reason
    needs = _WHEEL_NEEDED.findall(" ".join(str(error).split()))
    for _, wheel in needs:
        users = sorted({user for user, needed in needs if needed == wheel} - {"rldoctor-environment"})
        if len(users) > 1:
            return f"{listed(users)} need different releases of {wheel}, and an environment holds only one"
    detail = re.sub(r"^.*?No solution found(?: when resolving dependencies)?:? ?(?:cause: )?", "", reason)
    return f"{listed(remedy.require)} cannot be installed beside the other packages. {detail}"
