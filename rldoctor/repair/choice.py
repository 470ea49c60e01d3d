"""Which of a finding's remedies to take. It is the one that `check` printed, unless that one cannot be had."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from rldoctor.base.system.debug import debug
from rldoctor.base.text.wording import listed
from rldoctor.installers.conda import find_conda
from rldoctor.installers.uv_errors import ConflictError, IndexUnavailableError, UvError
from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.evidence import is_own_build
from rldoctor.model.findings import Remedy, merged
from rldoctor.model.requirements import is_valid_name, parsed
from rldoctor.model.snapshot import Snapshot
from rldoctor.model.torch_indexes import torch_index
from rldoctor.repair.extension_releases import resolve_remedy
from rldoctor.repair.least_change import ROOT

Versions = dict[str, str | None]  # None stands for a removal


@dataclass(frozen=True)
class Choice:
    remedy: Remedy
    versions: Versions  # for this remedy together with those already chosen
    passed_over: str | None  # why the first remedy was not taken


@dataclass(frozen=True)
class Refusal:
    reason: str
    pytorchs_index_is_down: bool = False
    index_is_down: bool = False  # the user's own, without which nothing can be told about any remedy


def choose(snapshot: Snapshot, base: Remedy, so_far: Versions, remedies: Iterable[Remedy]) -> Choice | Refusal:
    """Take the first remedy that can be added to `base`. If none can, say why the first cannot."""
    refusals: list[Refusal] = []
    for remedy in remedies:
        if remedy.torch_variant and any(refusal.pytorchs_index_is_down for refusal in refusals):
            continue
        outcome = _attempt(snapshot, base, so_far, remedy)
        if not isinstance(outcome, Refusal):
            return Choice(remedy, outcome, refusals[0].reason if refusals else None)
        if outcome.index_is_down:
            return outcome
        debug(f"passed over the remedy {listed(remedy.require) or remedy}: {outcome.reason}")
        refusals.append(outcome)
    return refusals[0]


def _attempt(snapshot: Snapshot, base: Remedy, so_far: Versions, remedy: Remedy) -> Versions | Refusal:
    together = merged(base, remedy)
    if obstacle := _obstacle(together, {each.name for each in snapshot.distributions}):
        return Refusal(obstacle)
    try:
        versions = resolve_remedy(snapshot, together) if remedy.require else so_far
    except ConflictError as conflict:
        return Refusal(_why_unresolved(conflict, remedy))
    except IndexUnavailableError as error:
        if remedy.torch_variant and error.is_about(torch_index(remedy.torch_variant)):
            return Refusal(error.reason, pytorchs_index_is_down=True)
        return Refusal(f"the package index cannot be used: {error.reason}", index_is_down=True)
    except UvError as error:
        return Refusal(error.reason)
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


def _why_unresolved(conflict: ConflictError, remedy: Remedy) -> str:
    users_of: dict[str, set[str]] = {}
    for user, need in conflict.dependencies:
        user, wheel = re.split(r"[^\w-]", user)[0], re.split(r"[^\w-]", need)[0]
        if wheel.startswith("nvidia-") and user != ROOT:
            users_of.setdefault(wheel, set()).add(user)
    for wheel, users in users_of.items():
        if len(users) > 1:
            return f"{listed(sorted(users))} need different releases of {wheel}, and an environment holds only one"
    proof = conflict.proof.replace(f"{ROOT}==0", "the environment")[:600]
    return f"{listed(remedy.require)} cannot be installed beside the other packages. {proof}"
