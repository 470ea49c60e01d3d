"""Failures for want of a name that a release removed, or of a module that is not installed."""

from collections.abc import Iterator
from dataclasses import replace

from rldoctor.diagnose.rules.binary_interfaces import newer
from rldoctor.matrices import lookup
from rldoctor.matrices.tables import RemovedName
from rldoctor.model.findings import Finding, Fix, Remedy, advice, repair
from rldoctor.model.requirements import allows, covers
from rldoctor.readers.failures import narrative
from rldoctor.readers.failures.incidents import Incident, find_incidents
from rldoctor.readers.failures.providers import find_providers
from rldoctor.readers.failures.python_version import wanted_python
from rldoctor.registry.rules import Case, Layer, Role, rule


def _user(incident: Incident) -> str | None:
    """Return the distribution whose line failed, which need not be the one imported, or None for the user's code."""
    if incident.blame.calling_package:
        return incident.blame.calling_package
    if incident.probe:
        return incident.probe.distribution
    return None


def about_incident(incident: Incident, finding: Finding) -> Finding:
    """Complete a finding with what every failure has: its output, and whether it is the command's."""
    packages = tuple(dict.fromkeys([*finding.packages, *incident.involved]))
    return replace(finding, evidence=incident.evidence, packages=packages, stops_command=incident.probe is None)


def removal_behind(incident: Incident, case: Case) -> RemovedName | None:
    """Return the table's row for the name that was missing, if the installed release is known to lack it."""
    absence = incident.blame.absence
    if not absence or not absence.importable:
        return None
    row = lookup.removed_name(absence.dotted)
    if not row:
        return None
    owner = case.packages.find(row.package)
    version = owner.version if owner else None
    if row.package == "python":
        version = case.python.version
    if not version:
        return row if row.package == "setuptools" else None  # from Python 3.12 a venv starts without it
    restored = row.restored_in and covers(f">={row.restored_in}", version)
    if allows(f">={row.removed_in}", version) and not restored:
        return row
    return None


@rule("removed-name", Layer.VERSIONS, Role.EITHER)
def removed_name(case: Case) -> Iterator[Finding]:
    """Code uses a name that a later numpy, scipy, jax, setuptools or Python removed, and sets no upper bound."""
    for incident in find_incidents(case.snapshot):
        row = removal_behind(incident, case)
        if not row:
            continue
        user = _user(incident)
        title = f"{user or 'your code'} needs {row.name}, which is gone"
        cause = _removal_cause(incident, row, user, case)
        involved = tuple(name for name in (user, row.package) if name)
        yield about_incident(incident, Finding("error", title, cause, _bring_back(row, user, case), packages=involved))


def _removal_cause(incident: Incident, row: RemovedName, user: str | None, case: Case) -> str:
    if user:
        subject = case.named(user)
    elif incident.blame.caller:
        subject = f"Your code ({narrative.place(incident.blame.caller)})"
    else:
        subject = "Your code"
    owner = case.packages.find(row.package)
    if row.package == "python":
        state = f"this is Python {case.python.minor}"
    elif owner:
        state = f"{owner} is installed"
    else:
        state = "it is not installed"
    cause = f"{subject} uses {row.name}. {row.package} {row.removed_in} removed it, and {state}."
    if row.replacement and not user:
        cause += f" The modern spelling: {row.replacement.rstrip('.')}."
    return cause


def _bring_back(row: RemovedName, user: str | None, case: Case) -> Fix:
    """Offer a release that still has the name, or a later release of the package that uses it."""
    lagging = case.packages.by_name.get(user or "")
    if lagging:
        forward = [Remedy(require=(newer(lagging, row.package),))]
        move_on = f"upgrade {user}"
    else:
        forward = []
        move_on = "change that line"
    if row.package == "python":
        older_python = f"use Python before {row.removed_in}"
        if row.name.startswith("distutils"):  # setuptools has a copy of it
            return repair(f"install setuptools, or {older_python}", Remedy(require=("setuptools",)), *forward)
        return repair(f"{move_on}, or {older_python}", *forward)
    owner = case.packages.find(row.package)
    back = f"{owner.name if owner else row.package}<{row.removed_in}"
    if row.package in ("tensorflow", "torch"):  # the user's own code may not run on the older release
        return repair(f"install {back}, or {move_on}", Remedy(require=(back,), option=back))
    if row.package == "jax" and forward:  # much else is in step with it, so the package that lags moves first
        return repair(f"{move_on}, or install {back}", *forward, Remedy(require=(back,)))
    return repair(f"install {back}, or {move_on}", Remedy(require=(back,)), *forward)


def absent_module_behind(incident: Incident, case: Case) -> str | None:
    """Return the module that was not found, unless it is a name that a release is known to have removed."""
    if removal_behind(incident, case):
        return None
    return incident.blame.absent_module


@rule("undeclared-import", Layer.RUN, Role.EITHER)
def undeclared_import(case: Case) -> Iterator[Finding]:
    """Code imports a module that nothing installed: it belongs to an extra, or is not among the requirements."""
    for incident in find_incidents(case.snapshot):
        module = absent_module_behind(incident, case)
        if not module:
            continue
        if incident.probe and incident.probe.stage != "import":
            continue
        if not incident.probe and is_python_2(incident):
            continue
        yield about_incident(incident, _module_not_installed(incident, module, case))


def is_python_2(incident: Incident) -> bool:
    return not incident.blame.calling_package and wanted_python(incident.failure) == "2"


def _module_not_installed(incident: Incident, module: str, case: Case) -> Finding:
    user = _user(incident)
    providers = find_providers(incident.blame, case.packages)
    importer = case.named(user) if user else "your code"
    cause = f"{incident.action} fails: {importer} needs {module}"
    if providers:
        cause += f", and {providers[0].evidence}."
        remedies = [Remedy(require=(provider.requirement,)) for provider in providers]
        fix = repair(f"install {providers[0].requirement.partition('==')[0]}", *remedies)
    else:
        if user:
            cause += ", and does not declare it."
            whose = f"{user}'s"
        else:
            cause += ". It may be a part of your project that is not on the path."
            whose = "the project's"
        fix = advice(f"see {whose} own instructions for {module}; a package of that name on an index may be unrelated")
    title = f"{user or 'your code'} imports {module}, which is not installed"
    provider_name = lookup.distribution_of(module) or module
    involved = tuple(name for name in (user, provider_name) if name)
    is_unfamiliar = incident.probe and not incident.probe.known
    return Finding("warning" if is_unfamiliar else "error", title, cause, fix, packages=involved)
