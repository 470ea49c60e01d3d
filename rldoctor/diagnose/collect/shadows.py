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
    origins: dict[str, Origin] = {
        os.path.abspath(each): "PYTHONPATH" for each in variables.get("PYTHONPATH", "").split(os.pathsep) if each
    }
    if interpreter.user_site and interpreter.kind != "system":  # for a system Python it is the usual place
        origins[interpreter.user_site] = "user site"
    folders: list[tuple[str, Origin]] = [
        (os.getcwd(), "working folder"),
        *((each, origins[each]) for each in interpreter.path if each in origins),
    ]
    own = {os.path.realpath(folder) for folder in [*interpreter.site, interpreter.stdlib]}
    folders = [(folder, origin) for folder, origin in folders if os.path.realpath(folder) not in own]
    listing = cache(lambda folder: set(names_in(folder)))
    owners: dict[tuple[str, str], list[Distribution]] = defaultdict(list)
    victims: dict[str, Distribution | None] = dict.fromkeys(sorted(_STANDARD))
    for facts in (each.facts for each in installed):
        for module in facts.modules:
            owners[facts.location, module].append(facts)
            if facts.location not in origins and facts.location != os.getcwd() and _is_its_own(module, facts):
                victims.setdefault(module, facts)

    shadows = list(_folders_over_files(installed, owners))
    for module, victim in victims.items():
        for folder, origin in folders:
            path = _provided(folder, module, listing(folder))
            if not path:
                continue
            owner = next(iter(owners.get((folder, module), [])), None)
            in_package = origin == "working folder" and "__init__.py" in listing(folder)  # imported from above
            checkout = in_package or (victim and os.path.isdir(path) and _is_project(listing(folder)))
            if not (owner and victim and owner.version == victim.version and not owner.foreign_extensions):
                where: Origin = "checkout" if checkout else origin
                shadows.append(
                    Shadow(module, path, where, victim.name if victim else None, owner.name if owner else None)
                )
            break
    return shadows


def _is_its_own(module: str, distribution: Distribution) -> bool:
    """Not a stray `tests` or `utils` that a wheel put at the top level."""
    return normalised(module) in distribution.name or distribution_of(module) is not None


def _is_project(names: set[str]) -> bool:
    return bool(names & {"pyproject.toml", "setup.py"})


def _provided(folder: str, module: str, names: set[str]) -> str | None:
    """A folder without __init__.py does not count: a real package anywhere on the path outranks it."""
    if module in names and os.path.isfile(os.path.join(folder, module, "__init__.py")):
        return os.path.join(folder, module)
    return os.path.join(folder, f"{module}.py") if f"{module}.py" in names else None


def _folders_over_files(
    installed: list[Installed], owners: Mapping[tuple[str, str], list[Distribution]]
) -> Iterator[Shadow]:
    """One distribution's package hides another's module of the same name, though they share no file."""
    by_metadata = {each.facts.metadata: each for each in installed}
    for (location, module), rivals in owners.items():
        paths = [os.path.join(location, name) for name in (f"{module}.py", f"{module}/__init__.py")]
        if len(rivals) > 1 and all(map(os.path.isfile, paths)):
            hidden = [r for r in rivals if any(e.path == f"{module}.py" for e in by_metadata[r.metadata].files)]
            hiding = [rival for rival in rivals if rival not in hidden]
            if hidden and hiding:
                yield Shadow(module, os.path.join(location, module), "distribution", hidden[0].name, hiding[0].name)
