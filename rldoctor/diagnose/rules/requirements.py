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
from rldoctor.matrices.tables import Conflict
from rldoctor.model.conflicts import known_needs
from rldoctor.model.evidence import is_overruled
from rldoctor.model.findings import Finding, Fix, Remedy, Severity, advice, repair
from rldoctor.model.requirements import allows, bare, is_cuda_part, normalised, specifiers
from rldoctor.model.snapshot import FRAMEWORKS, Distribution
from rldoctor.registry.rules import Case, Layer, Role, rule

_IN_STANDARD_LIBRARY = {"argparse", "wsgiref"}


def _severity(users: list[Distribution], case: Case) -> Severity:
    """Return "error", or "info" if all the users lie outside the environment.

    What lies outside it, such as the system's own packages, is not the user's to put right.
    """
    inside = [*case.python.site, case.python.user_site]
    if case.described or any(user.location in inside for user in users):
        return "error"
    return "info"


def _move(installed: Distribution, specifier: str) -> Remedy:
    """Move a package into that range. Going to another major release of a framework is the user's decision."""
    wanted = f"{installed.name}{specifier}"
    major = (numbers(installed.version) or (0,))[0]
    is_framework = family(installed.name) in FRAMEWORKS
    if is_framework and specifier.startswith("<") and not allows(specifier, f"{major}.0"):
        return Remedy(require=(wanted,), option=wanted)
    return Remedy(require=(wanted,))


@rule("incompatible-versions", Layer.VERSIONS, Role.EITHER)
def incompatible_versions(case: Case) -> Iterator[Finding]:
    """Two releases are known not to work together, though neither's metadata says so and `pip check` is content."""
    python = Distribution("python", case.python.version)
    versions = {name: package.version for name, package in case.packages.by_name.items()}
    for name, need, row in known_needs(versions, case.python.markers):
        package = case.packages.by_name[name]
        other = python if need.name == "python" else case.packages.find(need.name)
        if not other or allows(need.specifier, other.version):
            continue
        if is_overruled(row, need.name, package, was_run=case.snapshot.live):
            continue
        yield hedged(_known_conflict(package, other, need, row, case), case)


def _known_conflict(
    package: Distribution, other: Distribution, need: Requirement, row: Conflict, case: Case
) -> Finding:
    users = _libraries_using(package, other, case)
    severity: Severity
    if row.when == "always" and users:
        severity = "error"
    elif row.when == "always" or case.described:
        severity = row.severity
    else:
        severity = "warning"
    if other is package:
        title = f"{package} is a faulty release"
        cause = f"Use {bare(need)} in place of {package}: {row.reason}."
        used = "it"
    else:
        title = f"{package} does not work with {other}"
        cause = f"{package} needs {bare(need)}: {row.reason}."
        used = "both"
    if users:
        cause += f" {listed(users)} uses {used}."
    fix = _settle(package, other, need, case)
    return Finding(severity, title, cause, fix, (row.source,), (package.name, other.name))


def _libraries_using(package: Distribution, other: Distribution, case: Case) -> list[str]:
    """List the RL libraries, apart from `package` itself, that need both distributions, however indirectly."""
    users = []
    for libraries in case.packages.trainers.values():
        for name in libraries:
            if name != package.name and {package.name, other.name} <= case.packages.closure(name):
                users.append(name)
    return users


def _settle(package: Distribution, other: Distribution, need: Requirement, case: Case) -> Fix:
    if other.name == "python":
        return advice(f"use Python{need.specifier}")
    back = _move(other, str(need.specifier))
    forward = Remedy(require=(newer(package, need.name),))
    if back.option or other is package:
        return repair(f"install {back.require[0]}", back)
    if ">=" in forward.require[0]:  # a release is known to have lost the limit
        remedies = [forward, back]
    else:
        remedies = [back, forward]
    ways = [Way(f"install {remedy.require[0]}", remedy) for remedy in remedies]
    return least_disturbing_first(case, *ways)


@rule("requirement-missing", Layer.REQUIREMENTS, Role.EITHER)
def requirement_missing(case: Case) -> Iterator[Finding]:
    """A distribution requires another that is not installed. A stand-in, such as tensorflow-gpu, will do."""
    if case.described:
        return
    missing = _missing_requirements(case)
    users_by_absent: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, wanted in missing.items():
        users_by_absent[tuple(sorted(wanted))].append(name)
    for absent, names in users_by_absent.items():
        users = [case.packages.by_name[name] for name in names]
        stated: list[str] = []
        for name in names:
            stated += missing[name].values()
        requirements = tuple(dict.fromkeys(stated))
        verb = "are" if len(absent) > 1 else "is"
        yield Finding(
            _severity(users, case),
            f"{listed(absent, 4)} {verb} not installed",
            f"{listed(map(str, users))} requires {listed(requirements, 12)}.",
            repair(f"install {listed(absent)}", Remedy(require=requirements)),
            packages=(*names, *absent),
        )


def _missing_requirements(case: Case) -> dict[str, dict[str, str]]:
    """Map each distribution to the names that it requires and that are not installed, each with its requirement."""
    provided = {record.name for record in case.snapshot.conda} | _IN_STANDARD_LIBRARY
    missing: dict[str, dict[str, str]] = defaultdict(dict)
    for name, needs in case.packages.needs.items():
        if case.packages.by_name[name].installer == "conda":  # conda meets requirements under names of its own
            continue
        for need in needs:
            wanted = normalised(need.name)
            if not case.packages.find(wanted) and wanted not in provided:
                missing[name][wanted] = bare(need)
    return missing


def _demands(case: Case) -> Iterator[tuple[Distribution, Requirement]]:
    """Give every requirement in force. conda's packages answer to conda, until pip replaces what they need."""
    for user in case.packages.by_name.values():
        for need in demands(user, case):
            if user.installer != "conda" or _replaced_by_pip(need, case):
                yield user, need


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
        found = case.packages.by_name[name]
        users = [case.packages.by_name[user] for user in needs]
        wishes = [f"{case.named(user)} requires {bare(need)}" for user, need in needs.items()]
        specifier = ",".join(str(need.specifier) for need in needs.values())
        yield Finding(
            _severity(users, case),
            f"{found} does not suit {listed(needs, 3)}",
            f"{listed(wishes, 4)}, and {found} is installed.",
            _reconcile(found, users, specifier, case),
            packages=(*needs, name),
        )


def _reconcile(found: Distribution, users: list[Distribution], specifier: str, case: Case) -> Fix:
    if found.name == "torch" and torch_rows(found.version) and all(user.name in COMPANIONS for user in users):
        release, _, variant = found.version.partition("+")
        remedy = companions_for(release, variant or None, case)
        return repair(f"install {listed(remedy.require)}, made for {found}", remedy)
    move = _move(found, specifier)
    back = Way(f"install {move.require[0]}", move)
    forward = upgrading(users, found.name)
    if is_cuda_part(found.name):
        settled = settle_wheel(found.name, case)
        if settled:
            return settled
    if family(found.name) in FRAMEWORKS:
        return least_disturbing_first(case, forward, back)
    return least_disturbing_first(case, back, forward)


@rule("python-unsupported", Layer.REQUIREMENTS, Role.EITHER)
def python_unsupported(case: Case) -> Iterator[Finding]:
    """A distribution says that it does not run on this Python."""
    for package in case.packages.by_name.values():
        pythons = specifiers(package.requires_python)  # installers pass over one that can't be read
        if not pythons or allows(pythons, case.python.version):
            continue
        severity: Severity
        if case.described:
            severity = "error"
        elif case.imports(package.name):
            severity = "info"
        else:
            severity = "warning"
        finding = Finding(
            severity,
            f"{package} is not for Python {case.python.minor}",
            f"{package} requires Python {package.requires_python}, and this is {case.python.version}.",
            advice(f"use such a Python, or another release of {package.name}"),
            packages=(package.name,),
        )
        yield hedged(finding, case)
