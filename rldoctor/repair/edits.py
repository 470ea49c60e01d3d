"""The user's own edits to installed files, which a repair would replace."""

import base64
import hashlib

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.collect.distributions import Installed, read_distribution
from rldoctor.diagnose.collect.records import Entry
from rldoctor.model.findings import Finding
from rldoctor.model.snapshot import Distribution, Snapshot
from rldoctor.repair.plan import Plan

_MOST_HASHED_BYTES = 16 << 20  # a larger file is a compiled library, and hashing those of torch takes many seconds


def lost_edits(plan: Plan, snapshot: Snapshot) -> list[Finding]:
    """Warn of the edited files that the plan would replace.

    Call it before the repair. `check` compares only sizes; here the few packages that change are hashed.
    """
    changing = {change.name for change in plan.changes}
    edited = []
    for distribution in snapshot.distributions:
        if distribution.name in changing:
            edited += _edited(distribution, snapshot)
    if not edited:
        return []
    cause = f"{listed(edited)} changed after being installed. Only the repair's backup keeps those edits."
    return [Finding("warning", "The repair replaces edited files", cause, id="edits-replaced")]


def _edited(distribution: Distribution, snapshot: Snapshot) -> list[str]:
    resized = distribution.damage.modified if distribution.damage else []
    if not distribution.metadata:
        return resized
    installed = read_distribution(distribution.metadata)
    differing = [entry for entry in installed.files if _differs(entry, installed)]
    if not differing:
        return list(resized)
    theirs = _files_of_rivals(distribution, installed, snapshot)
    rewritten = [entry.path for entry in differing if entry.path not in theirs]
    return [*resized, *rewritten]


def _files_of_rivals(distribution: Distribution, installed: Installed, snapshot: Snapshot) -> set[str]:
    """Give the paths that hold another distribution's copy. Where two claim a file, the other's copy is no edit."""
    paths = set()
    for rival in snapshot.distributions:
        if rival is distribution or not rival.metadata or set(rival.modules).isdisjoint(distribution.modules):
            continue
        for entry in read_distribution(rival.metadata).files:
            if _digest(entry, installed) == entry.digest:
                paths.add(entry.path)
    return paths


def _differs(entry: Entry, installed: Installed) -> bool:
    """Say whether the file was edited after it was installed.

    conda and the system's packagers rewrite binaries and scripts after RECORD is made, but not Python's source.
    """
    repackaged = installed.facts.installer in ("conda", "rpm", "debian") and not entry.path.endswith(".py")
    generated = entry.path.startswith("../") or entry.path.endswith(".pyc") or "-info/" in entry.path
    return not repackaged and not generated and _digest(entry, installed) not in (None, entry.digest)


def _digest(entry: Entry, installed: Installed) -> str | None:
    """Give the file's digest in RECORD's form, if it has the recorded size and RECORD has a digest to compare."""
    algorithm, _, recorded = entry.digest.partition("=")
    if algorithm not in ("sha256", "sha384", "sha512") or entry.size is None or entry.size > _MOST_HASHED_BYTES:
        return None
    try:
        with open(installed.path(entry.path), "rb") as file:
            data = file.read(entry.size + 1)
    except OSError:
        return None
    if len(data) != entry.size:
        return None
    digest = hashlib.new(algorithm, data).digest()
    # Some build tools write it in hexadecimal, or with padding.
    padded = base64.urlsafe_b64encode(digest).decode()
    standard = padded.rstrip("=")
    if recorded in (standard, padded, digest.hex()):
        return entry.digest
    return f"{algorithm}={standard}"
