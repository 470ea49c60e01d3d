"""An environment held against what a project declares and imports."""

import os
from collections.abc import Iterator
from dataclasses import replace

from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.wording import listed, sentence
from rldoctor.matrices.lookup import distribution_of, family, numbers
from rldoctor.model.findings import Finding, Fix, Location, Remedy, Severity, advice, repair
from rldoctor.model.project import LICENCE_PACKAGE, Import, Need, Project
from rldoctor.model.requirements import allows, normalised, public
from rldoctor.model.snapshot import FRAMEWORKS
from rldoctor.registry.rules import Case, Layer, rule

_INSTALLERS = {"pip", "setuptools", "wheel"}  # conda files list them for the sake of their pip section
_CONDA_NAMES = {"torch": "pytorch"}


def _severity(project: Project) -> Severity:
    return "error" if project.named else "warning"


def _location(project: Project, stated: Need | Import) -> Location:
    return Location(os.path.join(project.folder, stated.file), stated.line)


@rule("project-environment-passed-over", Layer.INTERPRETER)
def environment_passed_over(case: Case) -> Iterator[Finding]:
    """The project in the working folder has an environment of its own, and another interpreter was examined."""
    project = case.snapshot.project
    if project and project.passed_over:
        yield Finding(
            "warning" if case.python.kind == "system" else "info",
            "The project's own environment was not examined",
            f"This report is about {case.python.executable}. The project here has {project.passed_over}.",
            advice(
                "activate that environment, or name it",
                shell_line(["rldoctor", "check", "--python", project.passed_over], windows=case.python.windows),
            ),
        )


@rule("project-python-mismatch", Layer.REQUIREMENTS)
def python_mismatch(case: Case) -> Iterator[Finding]:
    """The project says that it needs another Python than the environment's."""
    project = case.snapshot.project
    if project and not allows(project.python, case.python.version):
        yield Finding(
            _severity(project),
            f"The project is not for Python {case.python.minor}",
            f"{listed(project.files[:1])} asks for Python {project.python}, and this is {case.python.version}.",
            advice("build an environment that suits it", "rldoctor setup"),
        )


def _needs_in_force(project: Project, case: Case) -> Iterator[Need]:
    """Yield the project's requirements that apply to this environment.

    A conda package that the target can't have under that name, such as cudatoolkit in a venv, is passed over.
    """
    for need in project.needs:
        is_checkable = need.name not in _INSTALLERS and (case.python.kind == "conda" or need.is_well_known)
        if need.applies(case.python.markers) and (not need.conda or is_checkable):
            yield need.without_licence()


def _installed_version(need: Need, case: Case) -> str | None:
    found = case.packages.find(need.name)
    if found:
        return found.version
    for record in case.snapshot.conda:
        if normalised(record.name) == need.name:
            return record.version
    return None


def _absent_extras(need: Need, case: Case) -> list[str]:
    """List what its extras would have brought and is absent. CUDA's wheels are not missed without a GPU."""
    found = case.packages.find(need.name)
    if not found:
        return []
    absent = []
    for extra in need.extras:
        if "cuda" in extra and not case.gpus:
            continue
        for requirement in case.packages.declared(found, extra):
            name = normalised(requirement.name)
            if name != LICENCE_PACKAGE and not case.packages.find(name):
                absent.append(name)
    return absent


def _install(needs: list[Need], case: Case) -> Fix:
    by_conda = [need for need in needs if need.conda and case.python.kind == "conda"]
    by_index = [need for need in needs if need not in by_conda and not need.source]
    by_hand = "".join(f"; {need.name} must be installed from {need.source}" for need in needs if need.source)
    if not by_conda and not by_index:
        return advice(by_hand.removeprefix("; "))
    conda = tuple(_CONDA_NAMES.get(need.name, need.name) + need.specifier for need in by_conda)
    summary = f"install {listed(map(str, [*by_index, *by_conda]))}{by_hand}"
    return repair(summary, Remedy(require=tuple(map(str, by_index)), conda=conda))


@rule("project-requirement-missing", Layer.REQUIREMENTS)
def requirement_missing(case: Case) -> Iterator[Finding]:
    """The project declares a package that is not installed. `rldoctor setup` builds a whole environment for it."""
    project = case.snapshot.project
    if not project:
        return
    missing = []
    names = []
    for need in _needs_in_force(project, case):
        absent_extras = _absent_extras(need, case)
        if absent_extras or not _is_present(need, case):
            missing.append(need)
            names += absent_extras or [need.name]
    if not missing:
        return
    verb = "are" if len(set(names)) > 1 else "is"
    yield Finding(
        _severity(project),
        f"The project needs {listed(names, 4)}, which {verb} not installed",
        f"{listed(need.file for need in missing)} asks for {listed(map(str, missing), 12)}.",
        _install(missing, case),
        tuple(f"{need.place}: {need}" for need in missing),
        tuple(names),
        location=_location(project, missing[0]),
    )


def _is_present(need: Need, case: Case) -> bool:
    if _installed_version(need, case) is not None:
        return True
    if not case.gpus and need.name.startswith("nvidia-"):
        return True
    # The name of a requirement that is only a URL is a guess, so any package from such a source may be it.
    return bool(need.source) and any(not package.from_index for package in case.snapshot.distributions)


@rule("project-requirement-conflict", Layer.REQUIREMENTS)
def requirement_conflict(case: Case) -> Iterator[Finding]:
    """An installed release is outside the range that the project declares."""
    project = case.snapshot.project
    if not project:
        return
    for need in _needs_in_force(project, case):
        version = _installed_version(need, case)
        # Which build of a release suits the machine is for other rules to say.
        any_build = replace(need, specifier=public(need.specifier))
        if not version or need.source or allows(any_build.specifier, version):
            continue
        is_framework = family(need.name).startswith(FRAMEWORKS)
        for_the_card = bool(case.gpus) and is_framework and numbers(version) > numbers(need.specifier.lstrip("=<>~"))
        severity = _severity(project)
        cause = f"{need.place} asks for {need}."
        if for_the_card:
            severity = "warning"
            cause += " The card may need the newer release."
        yield Finding(
            severity,
            f"The project needs {need}, and {version} is installed",
            cause,
            _install([any_build], case),
            packages=(need.name,),
            location=_location(project, need),
        )


@rule("project-import-missing", Layer.REQUIREMENTS)
def import_missing(case: Case) -> Iterator[Finding]:
    """The project's program imports a module that nothing installed provides.

    Imports that may fail harmlessly, those inside functions, and those of tests and examples do not count.
    """
    project = case.snapshot.project
    run = case.snapshot.run
    if not project or (run and not run.failure):
        return
    unmet = [need for need in _needs_in_force(project, case) if not _is_present(need, case)]
    for wanted in _required_imports(project):
        if _is_provided(wanted, case) or any(need.provides(wanted.module) for need in unmet):
            continue
        yield _import_not_installed(wanted, project, unmet, case)


def _required_imports(project: Project) -> list[Import]:
    """List the first required import of each top-level module, in the order of each module's last one."""
    first_imports = {}
    for imported in reversed(project.imports):
        if imported.reach == "required":
            first_imports[imported.top] = imported
    return list(reversed(first_imports.values()))


def _import_not_installed(wanted: Import, project: Project, unmet: list[Need], case: Case) -> Finding:
    cause = f"{wanted.file}:{wanted.line} imports {wanted.module}."
    need = _declared_provider(wanted, project)
    if not need:
        cause += " No file declares it."
        usual = distribution_of(wanted.module)
        if usual:
            need = Need(usual)
    if need:
        name = need.name
        fix = _install([need], case)
    else:
        name = normalised(wanted.top)
        fix = advice(f"see the project's instructions for {wanted.top}; a package of that name may be unrelated")
    # A declared package that is still missing may bring it.
    is_in_doubt = unmet or (not need and _may_be_on_the_path(case))
    return Finding(
        "warning" if is_in_doubt else _severity(project),
        f"The project imports {wanted.top}, which is not installed",
        cause,
        fix,
        packages=(name,),
        location=_location(project, wanted),
    )


def _declared_provider(wanted: Import, project: Project) -> Need | None:
    """Return the first requirement that the project declares or mentions and that provides the module."""
    for need in [*project.needs, *project.mentioned]:
        if need.provides(wanted.module):
            return need.without_licence()
    return None


def _is_provided(wanted: Import, case: Case) -> bool:
    usual = distribution_of(wanted.module) or normalised(wanted.top)
    if any(wanted.top in package.modules for package in case.snapshot.distributions):
        return True
    if case.packages.find(usual):
        return True
    return any(record.name == usual for record in case.snapshot.conda)


def _may_be_on_the_path(case: Case) -> bool:
    """Tell whether there may be modules that no distribution lists, from editable installs, PYTHONPATH or conda."""
    editable = any(package.editable for package in case.snapshot.distributions)
    return editable or case.python.kind != "venv" or "PYTHONPATH" in case.snapshot.variables


@rule("project-not-read", Layer.REQUIREMENTS)
def not_read(case: Case) -> Iterator[Finding]:
    """A part of the project's files could not be read, so the environment was not held against it."""
    project = case.snapshot.project
    if project and project.unread:
        yield Finding(
            "unknown" if project.named else "info",
            "A part of the project could not be read",
            f"{sentence(project.unread[0]).rstrip('.')}.",
            evidence=tuple(project.unread[:20]),
        )
