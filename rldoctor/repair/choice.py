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
            passed_over = refusals[0].reason if refusals else None
            return Choice(remedy, outcome, passed_over)
        if outcome.index_is_down:
            return outcome
        debug(f"passed over the remedy {listed(remedy.require) or remedy}: {outcome.reason}")
        refusals.append(outcome)
    return refusals[0]


def _attempt(snapshot: Snapshot, base: Remedy, so_far: Versions, remedy: Remedy) -> Versions | Refusal:
    """Resolve the remedy together with `base`, or say why it cannot be had."""
    together = merged(base, remedy)
    obstacle = _obstacle(together, {dist.name for dist in snapshot.distributions})
    if obstacle:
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
    changes = all_changes(snapshot, remedy, versions)
    fresh = {name: after for name, after in changes.items() if name not in so_far}
    reason = objection(snapshot, fresh, chosen=bool(remedy.option))
    if reason:
        return Refusal(reason)
    return versions


def all_changes(snapshot: Snapshot, remedy: Remedy, versions: Versions) -> Versions:
    """Add what the remedy removes or reinstalls to the versions that were resolved for it."""
    installed = snapshot.versions
    changes: Versions = dict.fromkeys(remedy.remove)
    for name in remedy.reinstall:
        changes[name] = installed[name]
    return changes | versions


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
    """Give the spec to ask conda for, or None if the change is not conda's to make.

    conda changes what it installed, and puts back what pip replaced.
    """
    records = [record for record in snapshot.conda if record.distribution == name]
    if not records or not after:
        return None
    record = records[0]
    condas_versions = []
    for dist in snapshot.distributions:
        if dist.name == name and dist.installer not in ("pip", "uv"):
            condas_versions.append(dist.version)
    if not condas_versions and not (record.version == after and find_conda()):
        return None
    if after in condas_versions:  # conda's 2.4.1 may call itself 2.4.1.post300
        return f"{record.name}=={record.version}"
    return f"{record.name}=={after}"


def _obstacle(remedy: Remedy, installed: set[str]) -> str | None:
    """Say what rules the remedy out before anything is resolved, if anything does."""
    for name in remedy.reinstall:
        if not is_valid_name(name) or name not in installed:
            return f"{name!r} is not a package's name"
    for text in remedy.require:
        if not parsed(text):
            return f"{text!r} is not a requirement"
    if remedy.conda and not find_conda():
        return "no conda, mamba or micromamba is on PATH"
    return None


def _why_unresolved(conflict: ConflictError, remedy: Remedy) -> str:
    users_of: dict[str, set[str]] = {}
    for release, need in conflict.dependencies:
        user = _leading_name(release)
        wheel = _leading_name(need)
        if wheel.startswith("nvidia-") and user != ROOT:
            users_of.setdefault(wheel, set()).add(user)
    for wheel, users in users_of.items():
        if len(users) > 1:
            return f"{listed(sorted(users))} need different releases of {wheel}, and an environment holds only one"
    proof = conflict.proof.replace(f"{ROOT}==0", "the environment")[:600]
    return f"{listed(remedy.require)} cannot be installed beside the other packages. {proof}"


def _leading_name(requirement: str) -> str:
    return re.split(r"[^\w-]", requirement)[0]
