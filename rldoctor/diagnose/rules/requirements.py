"""Versions that don't go together, by a package's own word or by the table of known conflicts."""

from collections import defaultdict
from collections.abc import Iterator

from packaging.requirements import Requirement

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.assumptions import hedged
from rldoctor.diagnose.rules.binary_interfaces import newer, upgrading
from rldoctor.diagnose.rules.replacements import least_disturbing_first
from rldoctor.diagnose.rules.sharing import demands, settle_wheel
from rldoctor.hardware.catalogue import torch_rows
from rldoctor.hardware.frameworks.base import Way
from rldoctor.hardware.frameworks.torch import COMPANIONS, companions_for
from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.conflicts import known_needs
from rldoctor.model.evidence import is_overruled
from rldoctor.model.findings import Finding, Fix, Remedy, Severity, advice, repair
from rldoctor.model.requirements import allows, bare, is_cuda_part, normalised, specifiers
from rldoctor.model.snapshot import FRAMEWORKS, Distribution
from rldoctor.registry.rules import Case, Layer, Role, rule

_IN_STANDARD_LIBRARY = {"argparse", "wsgiref"}


def _severity(users: list[Distribution], case: Case) -> Severity:
    """What lies outside the environment, such as the system's own packages, is not the user's to put right."""
    inside = [*case.python.site, case.python.user_site]
    return "error" if case.described or any(each.location in inside for each in users) else "info"


def _move(installed: Distribution, specifier: str) -> Remedy:
    """Going to another major release of a framework is the user's decision."""
    wanted, major = f"{installed.name}{specifier}", numbers(installed.version)[:1] or (0,)
    leaves_major = (
        family(installed.name) in FRAMEWORKS and specifier.startswith("<") and not allows(specifier, f"{major[0]}.0")
    )
    return Remedy(require=(wanted,), option=wanted if leaves_major else None)


@rule("incompatible-versions", Layer.VERSIONS, Role.EITHER)
def incompatible_versions(case: Case) -> Iterator[Finding]:
    """Two releases are known not to work together, though neither's metadata says so and `pip check` is content."""
    python = Distribution("python", case.python.version)
    versions = {name: each.version for name, each in case.packages.by_name.items()}
    for name, need, row in known_needs(versions, case.python.markers):
        package = case.packages.by_name[name]
        other = python if need.name == "python" else case.packages.find(need.name)
        if not other or allows(need.specifier, other.version):
            continue
        if is_overruled(row, need.name, package, was_run=case.snapshot.live):
            continue
        severity = row.severity if row.when == "always" or case.described else "warning"
        libraries = [name for names in case.packages.trainers.values() for name in names if name != package.name]
        users = [name for name in libraries if {package.name, other.name} <= case.packages.closure(name)]
        if other is package:
            title, cause, used = f"{package} is a faulty release", f"Use {bare(need)} in place of {package}", "it"
        else:
            title, cause, used = f"{package} does not work with {other}", f"{package} needs {bare(need)}", "both"
        finding = Finding(
            "error" if users and row.when == "always" else severity,
            title,
            f"{cause}: {row.reason}." + (f" {listed(users)} uses {used}." if users else ""),
            _settle(package, other, need, case),
            (row.source,),
            (package.name, other.name),
        )
        yield hedged(finding, case)


def _settle(package: Distribution, other: Distribution, need: Requirement, case: Case) -> Fix:
    if other.name == "python":
        return advice(f"use Python{need.specifier}")
    back, forward = _move(other, str(need.specifier)), Remedy(require=(newer(package, need.name),))
    if back.option or other is package:
        return repair(f"install {back.require[0]}", back)
    remedies = [forward, back] if ">=" in forward.require[0] else [back, forward]
    return least_disturbing_first(case, *(Way(f"install {remedy.require[0]}", remedy) for remedy in remedies))


@rule("requirement-missing", Layer.REQUIREMENTS, Role.EITHER)
def requirement_missing(case: Case) -> Iterator[Finding]:
    """A distribution requires another that is not installed. A stand-in, such as tensorflow-gpu, will do."""
    if case.described:
        return
    provided = {record.name for record in case.snapshot.conda} | _IN_STANDARD_LIBRARY
    missing: dict[str, dict[str, str]] = defaultdict(dict)
    for name, needs in case.packages.needs.items():
        if case.packages.by_name[name].installer == "conda":  # conda meets requirements under names of its own
            continue
        for need in needs:
            wanted = normalised(need.name)
            if not case.packages.find(wanted) and wanted not in provided:
                missing[name][wanted] = bare(need)
    merged: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, wanted_by in missing.items():
        merged[tuple(sorted(wanted_by))].append(name)
    for absent, names in merged.items():
        users = [case.packages.by_name[name] for name in names]
        requirements = tuple(dict.fromkeys(text for name in names for text in missing[name].values()))
        yield Finding(
            _severity(users, case),
            f"{listed(absent, 4)} {'are' if absent[1:] else 'is'} not installed",
            f"{listed(map(str, users))} requires {listed(requirements, 12)}.",
            repair(f"install {listed(absent)}", Remedy(require=requirements)),
            packages=(*names, *absent),
        )


def _demands(case: Case) -> Iterator[tuple[Distribution, Requirement]]:
    """Give every requirement in force. conda's packages answer to conda, until pip replaces what they need."""
    for user in case.packages.by_name.values():
        yield from (
            (user, need) for need in demands(user, case) if user.installer != "conda" or _replaced_by_pip(need, case)
        )


def _replaced_by_pip(need: Requirement, case: Case) -> bool:
    found = case.packages.find(need.name)
    return found is not None and found.installer != "conda"


@rule("requirement-conflict", Layer.REQUIREMENTS, Role.EITHER)
def requirement_conflict(case: Case) -> Iterator[Finding]:
    """An installed release is outside the range that another requires, itself or through an extra that is in use."""
    conflicts: dict[str, dict[str, Requirement]] = defaultdict(dict)
    for user, need in _demands(case):
        found = case.packages.find(need.name)
        if not found or found is user or found.assumed or user.assumed:  # an installer would pick releases that agree
            continue
        if not allows(need.specifier, found.version):
            conflicts[found.name][user.name] = need
    for name, needs in conflicts.items():
        found, users = case.packages.by_name[name], [case.packages.by_name[user] for user in needs]
        wishes = (f"{case.named(user)} requires {bare(need)}" for user, need in needs.items())
        yield Finding(
            _severity(users, case),
            f"{found} does not suit {listed(needs, 3)}",
            f"{listed(wishes, 4)}, and {found} is installed.",
            _reconcile(found, users, ",".join(str(need.specifier) for need in needs.values()), case),
            packages=(*needs, name),
        )


def _reconcile(found: Distribution, users: list[Distribution], specifier: str, case: Case) -> Fix:
    if found.name == "torch" and torch_rows(found.version) and all(user.name in COMPANIONS for user in users):
        release, _, variant = found.version.partition("+")
        remedy = companions_for(release, variant or None, case)
        return repair(f"install {listed(remedy.require)}, made for {found}", remedy)
    move = _move(found, specifier)
    back, forward = Way(f"install {move.require[0]}", move), upgrading(users, found.name)
    if is_cuda_part(found.name) and (settled := settle_wheel(found.name, case)):
        return settled
    return least_disturbing_first(case, *([forward, back] if family(found.name) in FRAMEWORKS else [back, forward]))


@rule("python-unsupported", Layer.REQUIREMENTS, Role.EITHER)
def python_unsupported(case: Case) -> Iterator[Finding]:
    """A distribution says that it does not run on this Python."""
    for each in case.packages.by_name.values():
        pythons = specifiers(each.requires_python)  # installers pass over one that can't be read
        if pythons and not allows(pythons, case.python.version):
            if_installed: Severity = "info" if case.imports(each.name) else "warning"
            finding = Finding(
                "error" if case.described else if_installed,
                f"{each} is not for Python {case.python.minor}",
                f"{each} requires Python {each.requires_python}, and this is {case.python.version}.",
                advice(f"use such a Python, or another release of {each.name}"),
                packages=(each.name,),
            )
            yield hedged(finding, case)
