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
    """A conda package that the target can't have under that name, such as cudatoolkit in a venv, is passed over."""
    for need in project.needs:
        is_checkable = need.name not in _INSTALLERS and (case.python.kind == "conda" or need.is_well_known)
        if need.applies(case.python.markers) and (not need.conda or is_checkable):
            yield need.without_licence()


def _installed_version(need: Need, case: Case) -> str | None:
    if found := case.packages.find(need.name):
        return found.version
    return next((each.version for each in case.snapshot.conda if normalised(each.name) == need.name), None)


def _absent_extras(need: Need, case: Case) -> list[str]:
    """What its extras would have brought. CUDA's wheels are not missed on a machine without a GPU."""
    found = case.packages.find(need.name)
    extras = [extra for extra in need.extras if case.gpus or "cuda" not in extra]
    added = [normalised(each.name) for extra in extras if found for each in case.packages.declared(found, extra)]
    return [name for name in added if name != LICENCE_PACKAGE and not case.packages.find(name)]


def _install(needs: list[Need], case: Case) -> Fix:
    by_conda = [need for need in needs if need.conda and case.python.kind == "conda"]
    by_index = [need for need in needs if need not in by_conda and not need.source]
    by_hand = "".join(f"; {need.name} must be installed from {need.source}" for need in needs if need.source)
    if not by_conda and not by_index:
        return advice(by_hand.removeprefix("; "))
    conda = tuple({"torch": "pytorch"}.get(need.name, need.name) + need.specifier for need in by_conda)
    summary = f"install {listed(map(str, [*by_index, *by_conda]))}{by_hand}"
    return repair(summary, Remedy(require=tuple(map(str, by_index)), conda=conda))


@rule("project-requirement-missing", Layer.REQUIREMENTS)
def requirement_missing(case: Case) -> Iterator[Finding]:
    """The project declares a package that is not installed. `rldoctor setup` builds a whole environment for it."""
    project = case.snapshot.project
    needs = _needs_in_force(project, case) if project else ()
    missing = [need for need in needs if not _is_present(need, case) or _absent_extras(need, case)]
    if project and missing:
        names = [name for need in missing for name in _absent_extras(need, case) or [need.name]]
        yield Finding(
            _severity(project),
            f"The project needs {listed(names, 4)}, which {'are' if len(set(names)) > 1 else 'is'} not installed",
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
    return bool(need.source) and any(not each.from_index for each in case.snapshot.distributions)


@rule("project-requirement-conflict", Layer.REQUIREMENTS)
def requirement_conflict(case: Case) -> Iterator[Finding]:
    """An installed release is outside the range that the project declares."""
    project = case.snapshot.project
    for need in _needs_in_force(project, case) if project else ():
        version = _installed_version(need, case)
        # Which build of a release suits the machine is for other rules to say.
        any_build = replace(need, specifier=public(need.specifier))
        if not project or not version or need.source or allows(any_build.specifier, version):
            continue
        is_framework = family(need.name).startswith(FRAMEWORKS)
        for_the_card = bool(case.gpus) and is_framework and numbers(version) > numbers(need.specifier.lstrip("=<>~"))
        yield Finding(
            "warning" if for_the_card else _severity(project),
            f"The project needs {need}, and {version} is installed",
            f"{need.place} asks for {need}." + (" The card may need the newer release." if for_the_card else ""),
            _install([any_build], case),
            packages=(need.name,),
            location=_location(project, need),
        )


@rule("project-import-missing", Layer.REQUIREMENTS)
def import_missing(case: Case) -> Iterator[Finding]:
    """The project's program imports a module that nothing installed provides.

    Imports that may fail harmlessly, those inside functions, and those of tests and examples do not count.
    """
    project, run = case.snapshot.project, case.snapshot.run
    if not project or (run and not run.failure):
        return
    unmet = [need for need in _needs_in_force(project, case) if not _is_present(need, case)]
    absent = {each.top: each for each in reversed(project.imports) if each.reach == "required"}
    for each in reversed(absent.values()):
        if _is_provided(each, case) or any(need.provides(each.module) for need in unmet):
            continue
        declared = next((need for need in [*project.needs, *project.mentioned] if need.provides(each.module)), None)
        usual = distribution_of(each.module)
        need = declared.without_licence() if declared else Need(usual) if usual else None
        if need:
            fix = _install([need], case)
        else:
            fix = advice(f"see the project's instructions for {each.top}; a package of that name may be unrelated")
        yield Finding(
            # A declared package that is still missing may bring it.
            _severity(project) if not unmet and (need or not _may_be_on_the_path(case)) else "warning",
            f"The project imports {each.top}, which is not installed",
            f"{each.file}:{each.line} imports {each.module}." + ("" if declared else " No file declares it."),
            fix,
            packages=(need.name if need else normalised(each.top),),
            location=_location(project, each),
        )


def _is_provided(wanted: Import, case: Case) -> bool:
    usual = distribution_of(wanted.module) or normalised(wanted.top)
    listed_by_one = any(wanted.top in each.modules for each in case.snapshot.distributions)
    return listed_by_one or bool(case.packages.find(usual)) or any(each.name == usual for each in case.snapshot.conda)


def _may_be_on_the_path(case: Case) -> bool:
    """Editable installs, PYTHONPATH and conda can provide modules that no distribution lists."""
    editable = any(each.editable for each in case.snapshot.distributions)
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
