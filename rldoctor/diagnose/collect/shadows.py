"""Modules that would come from somewhere other than the distribution that provides them. Nothing is imported."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from rldoctor.base.system.folders import names_in
from rldoctor.diagnose.collect.distributions import Installed
from rldoctor.matrices.lookup import distribution_of
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Distribution, Interpreter, Origin, Shadow

# Those that importing numpy or a framework brings in, and that Python has not already loaded when it starts.
_STANDARD = frozenset(
    "argparse ast bisect calendar collections contextlib copy csv ctypes dataclasses datetime decimal dis email enum "  # noqa: SIM905
    "fractions functools glob gzip hashlib heapq http inspect json locale logging multiprocessing numbers operator "
    "pathlib pickle platform queue random re secrets selectors shutil signal socket string struct subprocess "
    "tempfile textwrap threading token tokenize traceback types typing unittest uuid warnings weakref zipfile".split()
)


def find_shadows(interpreter: Interpreter, installed: list[Installed], variables: Mapping[str, str]) -> list[Shadow]:
    origins = _added_folders(interpreter, variables)
    folders = _folders_to_search(interpreter, origins)
    listing = cache(lambda folder: set(names_in(folder)))
    owners: dict[tuple[str, str], list[Distribution]] = defaultdict(list)
    victims: dict[str, Distribution | None] = dict.fromkeys(sorted(_STANDARD))
    for package in installed:
        facts = package.facts
        for module in facts.modules:
            owners[facts.location, module].append(facts)
            if facts.location not in origins and facts.location != os.getcwd() and _is_its_own(module, facts):
                victims.setdefault(module, facts)

    shadows = list(_folders_over_files(installed, owners))
    for module, victim in victims.items():
        for folder, origin in folders:
            names = listing(folder)
            path = _provided(folder, module, names)
            if not path:
                continue
            owners_here = owners.get((folder, module))
            owner = owners_here[0] if owners_here else None
            if not _is_same_release(owner, victim):
                in_package = origin == "working folder" and "__init__.py" in names  # imported from above
                is_checkout = in_package or (victim and os.path.isdir(path) and _is_project(names))
                where: Origin = "checkout" if is_checkout else origin
                victim_name = victim.name if victim else None
                owner_name = owner.name if owner else None
                shadows.append(Shadow(module, path, where, victim_name, owner_name))
            break
    return shadows


def _added_folders(interpreter: Interpreter, variables: Mapping[str, str]) -> dict[str, Origin]:
    """Return the folders that PYTHONPATH and the user site add to the path, each with which of the two it is."""
    origins: dict[str, Origin] = {}
    for entry in variables.get("PYTHONPATH", "").split(os.pathsep):
        if entry:
            origins[os.path.abspath(entry)] = "PYTHONPATH"
    if interpreter.user_site and interpreter.kind != "system":  # for a system Python it is the usual place
        origins[interpreter.user_site] = "user site"
    return origins


def _folders_to_search(interpreter: Interpreter, origins: Mapping[str, Origin]) -> list[tuple[str, Origin]]:
    """Return the working folder and the added ones, in the path's order, without the interpreter's own."""
    folders: list[tuple[str, Origin]] = [(os.getcwd(), "working folder")]
    for folder in interpreter.path:
        if folder in origins:
            folders.append((folder, origins[folder]))
    own = {os.path.realpath(folder) for folder in [*interpreter.site, interpreter.stdlib]}
    return [(folder, origin) for folder, origin in folders if os.path.realpath(folder) not in own]


def _is_same_release(owner: Distribution | None, victim: Distribution | None) -> bool:
    """Tell whether the copy that wins has the hidden one's version, and is not built for another Python."""
    if not owner or not victim:
        return False
    return owner.version == victim.version and not owner.foreign_extensions


def _is_its_own(module: str, distribution: Distribution) -> bool:
    """Tell the distribution's own module from a stray `tests` or `utils` that a wheel put at the top level."""
    return normalised(module) in distribution.name or distribution_of(module) is not None


def _is_project(names: set[str]) -> bool:
    return bool(names & {"pyproject.toml", "setup.py"})


def _provided(folder: str, module: str, names: set[str]) -> str | None:
    """Return the path of the module in that folder, if it is there.

    A folder without __init__.py does not count: a real package anywhere on the path outranks it.
    """
    if module in names and os.path.isfile(os.path.join(folder, module, "__init__.py")):
        return os.path.join(folder, module)
    if f"{module}.py" in names:
        return os.path.join(folder, f"{module}.py")
    return None


def _folders_over_files(
    installed: list[Installed], owners: Mapping[tuple[str, str], list[Distribution]]
) -> Iterator[Shadow]:
    """Find where one distribution's package hides another's module of the same name, though they share no file."""
    by_metadata = {package.facts.metadata: package for package in installed}
    for (location, module), rivals in owners.items():
        if len(rivals) < 2:
            continue
        module_file = os.path.join(location, f"{module}.py")
        package_file = os.path.join(location, f"{module}/__init__.py")
        if not (os.path.isfile(module_file) and os.path.isfile(package_file)):
            continue
        hidden = []
        hiding = []
        for rival in rivals:
            if any(entry.path == f"{module}.py" for entry in by_metadata[rival.metadata].files):
                hidden.append(rival)
            else:
                hiding.append(rival)
        if hidden and hiding:
            yield Shadow(module, os.path.join(location, module), "distribution", hidden[0].name, hiding[0].name)
