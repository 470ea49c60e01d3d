"""Choosing which libraries to import, and which of them can share a child."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import Library, RemovedName, table
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import covers, normalised
from rldoctor.model.snapshot import FRAMEWORKS, Distribution, Snapshot

ECOSYSTEM = {*FRAMEWORKS, "numpy", "scipy", "gym", "gymnasium", "protobuf", "nvidia-ml-py", "pynvml"}
MOST_UNFAMILIAR = 10


@dataclass(frozen=True)
class ProbeTarget:
    distribution: str
    entries: tuple[str, ...]  # modules to import; the first that exists is used
    exercise: str = ""
    known: bool = False  # it has a row in libraries.csv


def choose_targets(snapshot: Snapshot, packages: Packages) -> tuple[list[ProbeTarget], list[str]]:
    """Return the libraries to import, and the names of those that the limit leaves out.

    They are the known ones, those under suspicion from their files, and the user's own picks from the same ecosystem.
    """
    suspects = {fault.distribution for fault in snapshot.load_faults}
    removed = _removed_modules(snapshot, packages)
    known = {}
    others = []
    for distribution in packages.by_name.values():
        name = distribution.name
        if row := packages.library(distribution):
            if row.entry and (name != "keras" or packages.find("tensorflow")):
                known[family(name)] = ProbeTarget(name, row.entry, row.exercise, known=True)
        elif module := _main_module(distribution):
            is_picked = is_users_pick(distribution, packages)
            if is_picked and _imports_any(distribution, module, removed):
                suspects.add(name)
            if name in suspects or (is_picked and uses_ecosystem(distribution, packages)):
                others.append(ProbeTarget(name, (module,)))
    order = dict.fromkeys(row.distribution for row in table(Library))
    others.sort(key=lambda target: target.distribution not in suspects)
    targets = [known[name] for name in order if name in known] + others[:MOST_UNFAMILIAR]
    left_out = [target.distribution for target in others[MOST_UNFAMILIAR:]]
    return targets, left_out


def is_users_pick(distribution: Distribution, packages: Packages) -> bool:
    return distribution.from_index and not packages.dependents(distribution.name)


def uses_ecosystem(distribution: Distribution, packages: Packages) -> bool:
    return any(family(normalised(need.name)) in ECOSYSTEM for need in packages.needs[distribution.name])


def framework_of(distribution: str, packages: Packages) -> str:
    """Return the framework that a library runs on, if any. Such libraries share a child, which imports it once."""
    used = {family(name) for name in packages.closure(distribution)}
    used |= {framework for framework, users in packages.trainers.items() if distribution in users}
    if distribution == "keras" and packages.find("tensorflow"):
        used.add("tensorflow")
    for framework in reversed(FRAMEWORKS):
        if framework in used:
            return framework
    return ""


def in_groups(targets: list[ProbeTarget], packages: Packages) -> dict[str, list[ProbeTarget]]:
    groups = defaultdict(list)
    for target in targets:
        groups[framework_of(target.distribution, packages)].append(target)
    return dict(groups)


def _removed_modules(snapshot: Snapshot, packages: Packages) -> list[str]:
    """Return the top-level modules that this Python, or its setuptools, no longer has."""
    setuptools = packages.find("setuptools")
    versions = {"python": snapshot.interpreter.version, "setuptools": setuptools.version if setuptools else "999"}
    removed = []
    for row in table(RemovedName):
        if row.package in versions and "." not in row.name and covers(f">={row.removed_in}", versions[row.package]):
            removed.append(row.name)
    return removed


def _imports_any(distribution: Distribution, module: str, names: list[str]) -> bool:
    root = os.path.join(distribution.location, module)
    files = [f"{root}.py"]
    for name in names_in(root)[:40]:
        if name.endswith(".py"):
            files.append(os.path.join(root, name))
    pattern = re.compile(rf"^(from|import) ({'|'.join(names)})\b", re.MULTILINE)
    return bool(names) and distribution.name != "pip" and any(pattern.search(peek(file, 8000)) for file in files)


def _main_module(distribution: Distribution) -> str | None:
    """Return the module that is named after the distribution, or else its only one."""
    for module in distribution.modules:
        if normalised(module) == distribution.name:
            return module
    if len(distribution.modules) == 1:
        return distribution.modules[0]
    return None
