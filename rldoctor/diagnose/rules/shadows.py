"""Imports that find the wrong file."""

from collections import defaultdict
from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.files import file_name, reinstalling
from rldoctor.model.findings import Finding, Remedy, advice, repair
from rldoctor.model.snapshot import Shadow
from rldoctor.registry.rules import Case, Layer, Role, rule


@rule("module-shadowed", Layer.INTERPRETER, Role.CAUSE)
def module_shadowed(case: Case) -> Iterator[Finding]:
    """An import finds another file before the installed one.

    Python looks in the working folder, on PYTHONPATH and in the user site before it looks in the environment, and takes
    a package before a module of the same name.
    """
    leaks = defaultdict(list)
    for shadow in case.snapshot.shadows:
        victim = case.named(shadow.victim) if shadow.victim else f"Python's own {shadow.module}"
        packages = (shadow.victim,) if shadow.victim else ()
        if shadow.origin == "distribution":
            yield _hidden_by_distribution(shadow, case)
        elif shadow.owner:
            leaks[shadow.origin].append(shadow)
        elif shadow.origin == "checkout":
            if shadow.victim and case.packages.by_name[shadow.victim].editable:
                continue  # that source is what is installed
            cause = f"`import {shadow.module}` from here finds the source in {shadow.path}, not {victim}."
            yield Finding("info", f"{shadow.module} comes from a source folder", cause)
        else:
            place = "on PYTHONPATH" if shadow.origin == "PYTHONPATH" else f"in the {shadow.origin}"
            yield Finding(
                "error",
                f"Your {file_name(shadow.path)} hides {victim}",
                f"`import {shadow.module}` finds {shadow.path}, {place}, first.",
                advice(f"rename {file_name(shadow.path)}"),
                packages=packages,
            )
    for origin, shadows in leaks.items():
        yield _leak(origin, shadows, case)


def _leak(origin: str, shadows: list[Shadow], case: Case) -> Finding:
    owners = [case.packages.by_name[shadow.owner or ""] for shadow in shadows]
    foreign = next((file_name(owner.foreign_extensions[0]) for owner in owners if owner.foreign_extensions), None)
    built_for = f" They were built for another Python than {case.python.minor} ({foreign})." if foreign else ""
    return Finding(
        "error" if foreign else "warning",
        f"{'PYTHONPATH' if origin == 'PYTHONPATH' else 'The user site'} hides this environment's packages",
        f"Imports find {listed(map(str, owners))} in {owners[0].location} first.{built_for}",
        advice("take that folder off PYTHONPATH", "unset PYTHONPATH")
        if origin == "PYTHONPATH"
        else advice("keep the user site (~/.local) out of this environment", "export PYTHONNOUSERSITE=1"),
        packages=tuple(owner.name for owner in owners),
    )


def _hidden_by_distribution(shadow: Shadow, case: Case) -> Finding:
    owner, victim = shadow.owner or "", shadow.victim or ""
    users = case.packages.dependents(victim)
    needed = bool(case.packages.dependents(owner))
    return Finding(
        "error" if users and not all(map(case.imports, users)) else "warning",
        f"{owner} hides {victim}",
        f"`import {shadow.module}` finds the folder of {case.named(owner)}, not the {shadow.module}.py of "
        f"{case.named(victim)}" + (f", which {listed(users)} needs." if users else "."),
        repair(f"upgrade {owner}", Remedy(require=(f"{owner}>{case.packages.by_name[owner].version}",)))
        if needed
        else repair(f"remove {owner}", Remedy(remove=(owner,))),
        packages=(victim, owner, *users),
    )


@rule("wrong-python-abi", Layer.BINARY_INTERFACE, Role.EITHER)
def wrong_python_abi(case: Case) -> Iterator[Finding]:
    """A package's extension modules were compiled for another Python or platform, so this one does not see them."""
    for each in case.packages.by_name.values():
        if each.foreign_extensions and not case.imports(each.name):
            ours = each.location in case.python.site
            needed = (
                case.probe(each.name) or case.packages.library(each) or (ours and case.packages.dependents(each.name))
            )
            yield Finding(
                "error" if needed else "warning",
                f"{each.name} was built for another Python",
                f"{each} in {each.location} has {file_name(each.foreign_extensions[0])}, which Python "
                f"{case.python.minor} on this machine cannot load.",
                reinstalling(each) if ours else advice("take that folder off PYTHONPATH, and install the package here"),
                packages=(each.name,),
            )
