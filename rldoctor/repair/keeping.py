"""Who keeps a project's needs, and what a repair asks of them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from rldoctor.base.text.reading import peek
from rldoctor.base.text.secrets import without_secrets
from rldoctor.installers.cures import torch_variant
from rldoctor.installers.interface import InstallerError
from rldoctor.installers.projects.base import Choice, ProjectManager
from rldoctor.installers.projects.conda_file import CondaFile
from rldoctor.installers.projects.pixi import Pixi
from rldoctor.installers.projects.poetry import Poetry
from rldoctor.installers.projects.requirements import RequirementsFile
from rldoctor.installers.projects.uv import UvProject
from rldoctor.matrices.lookup import family
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import allows, is_cuda_part, normalised, parsed
from rldoctor.model.snapshot import Snapshot
from rldoctor.model.torch_indexes import public_torch_index, torch_index
from rldoctor.readers.project.managers import REQUIREMENTS_FILES, find_manager, is_conda_file
from rldoctor.repair.plan import Change, Plan

_WITH_COMMANDS: dict[str | None, type[ProjectManager]] = {"uv": UvProject, "poetry": Poetry, "pixi": Pixi}


def project_folder(snapshot: Snapshot) -> Path:
    """Give the project's folder. The working folder is left relative, so that reports name its files briefly."""
    folder = Path(snapshot.project.folder) if snapshot.project else Path.cwd()
    if folder == Path.cwd():
        return Path()
    return folder


def manager_of(snapshot: Snapshot, plans: Sequence[Plan]) -> ProjectManager:
    """Give the job of saving these plans, or raise InstallerError if no file can keep them."""
    folder = project_folder(snapshot).absolute()
    choices = choices_of(plans, snapshot)
    kind = find_manager(folder)
    python = snapshot.interpreter
    if kind in _WITH_COMMANDS:
        return _WITH_COMMANDS[kind](folder, python, choices)
    if kind == "pipenv":
        raise InstallerError("rldoctor does not write a Pipfile; `pipenv install NAME==VERSION` does")
    conda_files: list[RequirementsFile] = []
    pip_files: list[RequirementsFile] = []
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        if is_conda_file(path):
            conda_files.append(CondaFile(folder, python, choices, path.name))
        if REQUIREMENTS_FILES.fullmatch(path.name):
            pip_files.append(RequirementsFile(folder, python, choices, path.name))
    if conda_files and (snapshot.conda or not pip_files):
        candidates = conda_files
    else:
        candidates = pip_files
    usual = [file for file in candidates if file.name in ("requirements.txt", "environment.yml", "environment.yaml")]
    if not usual and not conda_files and re.search(r"^dependencies\s*=", peek(folder / "pyproject.toml"), re.MULTILINE):
        return UvProject(folder, python, choices)
    if not candidates:
        raise InstallerError(f"{folder} has no requirements file, environment.yml or pyproject.toml that lists needs")
    return max(usual or candidates, key=lambda file: _likeness(file, snapshot))


def _likeness(file: ProjectManager, snapshot: Snapshot) -> int:
    """Count the file's needs that the environment meets, less those that it does not.

    Of several files, such as one for the CPU and one for the GPU, the environment was made from the likest.
    """
    versions = {record.name: record.version for record in snapshot.conda}
    versions |= {dist.name: dist.version for dist in snapshot.distributions}
    score = 0
    for need in file.declarations():
        if need.name in versions and allows(need.specifier, versions[need.name]):
            score += 1
        else:
            score -= 1
    return score


def choices_of(plans: Sequence[Plan], snapshot: Snapshot) -> list[Choice]:
    """Sum up the plans of several rounds. `snapshot` is from before the first."""
    packages = Packages.of(snapshot)
    asked = _asked_for(plans)
    changes = _net_changes(plans)
    for name, requirement in asked.items():  # an extra, such as jax[cuda12], may leave its own package as it is
        found = packages.by_name.get(name)
        if requirement.extras and found:
            changes.setdefault(name, Change(name, found.version, found.version, ""))
    rivals = {family(name) for name, change in changes.items() if not change.after}
    choices = []
    for change in changes.values():
        essential = _is_essential(change, asked, rivals, packages)
        choices.append(_choice(change, asked.get(change.name), essential=essential))
    return [*choices, *_conda_choices(plans)]


def _asked_for(plans: Sequence[Plan]) -> dict[str, Requirement]:
    """Give the last requirement that a remedy put on each package."""
    asked = {}
    for plan in plans:
        for text in plan.remedy.require:
            requirement = parsed(text)
            if requirement:
                asked[normalised(requirement.name)] = requirement
    return asked


def _net_changes(plans: Sequence[Plan]) -> dict[str, Change]:
    """Give one change for each package, from its first version to its last."""
    changes: dict[str, Change] = {}
    for plan in plans:
        for change in plan.changes:
            before = changes.get(change.name, change).before
            changes[change.name] = Change(change.name, before, change.after, change.reason, change.conda_spec)
    return changes


def _is_essential(change: Change, asked: dict[str, Requirement], rivals: set[str], packages: Packages) -> bool:
    """Say whether the project must declare the change. What another package brings with it need not be declared.

    `rivals` are the families from which a package was removed.
    """
    if change.before == change.after:
        return family(change.name) in rivals or bool(change.name in asked and asked[change.name].extras)
    if change.before:
        return change.name in asked or not is_cuda_part(change.name)
    is_wanted = change.name in asked or not (asked or is_cuda_part(change.name))
    return is_wanted and not packages.dependents(change.name)


def _choice(change: Change, requirement: Requirement | None, *, essential: bool) -> Choice:
    limit = ""
    extras: frozenset[str] = frozenset()
    if requirement:
        limit = str(requirement.specifier)
        extras = frozenset(requirement.extras)
    if not _tells_apart(limit, change):
        limit = ""
    conda_name, _, conda_version = (change.conda_spec or "").partition("==")
    return Choice(
        change.name,
        change.before,
        conda_version or change.after,
        removed=not change.after,
        limit=limit,
        extras=extras,
        essential=essential,
        conda_name=conda_name or None,
        index=_index_of(change),
    )


def _tells_apart(limit: str, change: Change) -> bool:
    """Say whether the range admits the cure and keeps the fault out."""
    admits_the_fault = change.before and allows(limit, change.before)
    return bool(change.after) and allows(limit, str(change.after)) and not admits_the_fault and "==" not in limit


def _index_of(change: Change) -> str | None:
    """Give the PyTorch index that holds the release, if it needs one.

    A mirror's address is written into the project only if it holds no secret.
    """
    variant = torch_variant(change.name, change.after or "")
    if not variant:
        return None
    index = torch_index(variant)
    if without_secrets(index) == index:
        return index
    return public_torch_index(variant)


def _conda_choices(plans: Sequence[Plan]) -> Iterator[Choice]:
    for plan in plans:
        for spec in plan.remedy.conda:
            found = re.fullmatch(r"([\w.-]+)(.*)", spec)  # a name, then any limit on its version
            if found:
                yield Choice(found[1], limit=found[2].strip(), conda_name=found[1])
