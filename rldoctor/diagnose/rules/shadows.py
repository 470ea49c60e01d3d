"""Imports that find the wrong file."""

from collections import defaultdict
from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.files import file_name, reinstalling
from rldoctor.model.findings import Finding, Remedy, advice, repair
from rldoctor.model.snapshot import Distribution, Shadow
from rldoctor.registry.rules import Case, Layer, Role, rule


@rule("module-shadowed", Layer.INTERPRETER, Role.CAUSE)
def module_shadowed(case: Case) -> Iterator[Finding]:
    """An import finds another file before the installed one.

    Python looks in the working folder, on PYTHONPATH and in the user site before it looks in the environment, and takes
    a package before a module of the same name.
    """
    leaks = defaultdict(list)
    for shadow in case.snapshot.shadows:
        if shadow.origin == "distribution":
            yield _hidden_by_distribution(shadow, case)
        elif shadow.owner:
            leaks[shadow.origin].append(shadow)
        elif shadow.origin == "checkout":
            if shadow.victim and case.packages.by_name[shadow.victim].editable:
                continue  # that source is what is installed
            cause = (
                f"`import {shadow.module}` from here finds the source in {shadow.path}, not {_victim(shadow, case)}."
            )
            yield Finding("info", f"{shadow.module} comes from a source folder", cause)
        else:
            yield _hidden_by_own_file(shadow, case)
    for origin, shadows in leaks.items():
        yield _leak(origin, shadows, case)


def _victim(shadow: Shadow, case: Case) -> str:
    """Name what is hidden: a distribution, or a module of the standard library."""
    if shadow.victim:
        return case.named(shadow.victim)
    return f"Python's own {shadow.module}"


def _hidden_by_own_file(shadow: Shadow, case: Case) -> Finding:
    place = "on PYTHONPATH" if shadow.origin == "PYTHONPATH" else f"in the {shadow.origin}"
    return Finding(
        "error",
        f"Your {file_name(shadow.path)} hides {_victim(shadow, case)}",
        f"`import {shadow.module}` finds {shadow.path}, {place}, first.",
        advice(f"rename {file_name(shadow.path)}"),
        packages=(shadow.victim,) if shadow.victim else (),
    )


def _leak(origin: str, shadows: list[Shadow], case: Case) -> Finding:
    """Report the distributions on PYTHONPATH or in the user site that are found before the environment's."""
    owners = [case.packages.by_name[shadow.owner or ""] for shadow in shadows]
    cause = f"Imports find {listed(map(str, owners))} in {owners[0].location} first."
    foreign = _first_foreign_extension(owners)
    if foreign:
        cause += f" They were built for another Python than {case.python.minor} ({foreign})."
    if origin == "PYTHONPATH":
        title = "PYTHONPATH hides this environment's packages"
        fix = advice("take that folder off PYTHONPATH", "unset PYTHONPATH")
    else:
        title = "The user site hides this environment's packages"
        fix = advice("keep the user site (~/.local) out of this environment", "export PYTHONNOUSERSITE=1")
    packages = tuple(owner.name for owner in owners)
    return Finding("error" if foreign else "warning", title, cause, fix, packages=packages)


def _first_foreign_extension(owners: list[Distribution]) -> str | None:
    """Return the name of the first of their files that was built for another Python."""
    for owner in owners:
        if owner.foreign_extensions:
            return file_name(owner.foreign_extensions[0])
    return None


def _hidden_by_distribution(shadow: Shadow, case: Case) -> Finding:
    owner = shadow.owner or ""
    victim = shadow.victim or ""
    users = case.packages.dependents(victim)
    cause = (
        f"`import {shadow.module}` finds the folder of {case.named(owner)}, not the {shadow.module}.py of "
        f"{case.named(victim)}"
    )
    if users:
        cause += f", which {listed(users)} needs"
    if case.packages.dependents(owner):
        later_release = f"{owner}>{case.packages.by_name[owner].version}"
        fix = repair(f"upgrade {owner}", Remedy(require=(later_release,)))
    else:
        fix = repair(f"remove {owner}", Remedy(remove=(owner,)))
    return Finding(
        "warning" if all(map(case.imports, users)) else "error",
        f"{owner} hides {victim}",
        f"{cause}.",
        fix,
        packages=(victim, owner, *users),
    )


@rule("wrong-python-abi", Layer.BINARY_INTERFACE, Role.EITHER)
def wrong_python_abi(case: Case) -> Iterator[Finding]:
    """A package's extension modules were compiled for another Python or platform, so this one does not see them."""
    for name, package in case.packages.by_name.items():
        if not package.foreign_extensions or case.imports(name):
            continue
        ours = package.location in case.python.site
        needed = case.probe(name) or case.packages.library(package) or (ours and case.packages.dependents(name))
        if ours:
            fix = reinstalling(package)
        else:
            fix = advice("take that folder off PYTHONPATH, and install the package here")
        yield Finding(
            "error" if needed else "warning",
            f"{name} was built for another Python",
            f"{package} in {package.location} has {file_name(package.foreign_extensions[0])}, which Python "
            f"{case.python.minor} on this machine cannot load.",
            fix,
            packages=(name,),
        )
