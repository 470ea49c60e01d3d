"""Who keeps a project's needs, and what a repair asks of them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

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
    """The working folder is left relative, so that reports name its files briefly."""
    folder = Path(snapshot.project.folder) if snapshot.project else Path.cwd()
    return Path() if folder == Path.cwd() else folder


def manager_of(snapshot: Snapshot, plans: Sequence[Plan]) -> ProjectManager:
    """Give the job of saving these plans, or raise InstallerError if no file can keep them."""
    folder, choices = project_folder(snapshot).absolute(), choices_of(plans, snapshot)
    kind, python = find_manager(folder), snapshot.interpreter
    if kind in _WITH_COMMANDS:
        return _WITH_COMMANDS[kind](folder, python, choices)
    if kind == "pipenv":
        raise InstallerError("rldoctor does not write a Pipfile; `pipenv install NAME==VERSION` does")
    paths = sorted(filter(Path.is_file, folder.iterdir()))
    conda_files = [CondaFile(folder, python, choices, path.name) for path in filter(is_conda_file, paths)]
    pip_files = [
        RequirementsFile(folder, python, choices, p.name) for p in paths if REQUIREMENTS_FILES.fullmatch(p.name)
    ]
    candidates: Sequence[RequirementsFile] = (
        conda_files if conda_files and (snapshot.conda or not pip_files) else pip_files
    )
    usual = [each for each in candidates if each.name in ("requirements.txt", "environment.yml", "environment.yaml")]
    if not usual and not conda_files and re.search(r"^dependencies\s*=", peek(folder / "pyproject.toml"), re.MULTILINE):
        return UvProject(folder, python, choices)
    if not candidates:
        raise InstallerError(f"{folder} has no requirements file, environment.yml or pyproject.toml that lists needs")
    return max(usual or candidates, key=lambda each: _likeness(each, snapshot))


def _likeness(file: ProjectManager, snapshot: Snapshot) -> int:
    """Of several files, such as one for the CPU and one for the GPU, the environment was made from the likest."""
    versions = {each.name: each.version for each in snapshot.conda}
    versions |= {each.name: each.version for each in snapshot.distributions}
    met = (each.name in versions and allows(each.specifier, versions[each.name]) for each in file.declarations())
    return sum(1 if is_met else -1 for is_met in met)


def choices_of(plans: Sequence[Plan], snapshot: Snapshot) -> list[Choice]:
    """Sum up the plans of several rounds. `snapshot` is from before the first."""
    packages = Packages.of(snapshot)
    asked = {normalised(each.name): each for plan in plans for each in map(parsed, plan.remedy.require) if each}
    changes: dict[str, Change] = {}
    for change in (change for plan in plans for change in plan.changes):
        before = changes.get(change.name, change).before
        changes[change.name] = Change(change.name, before, change.after, change.reason, change.conda_spec)
    for name, requirement in asked.items():  # an extra, such as jax[cuda12], may leave its own package as it is
        if requirement.extras and (found := packages.by_name.get(name)):
            changes.setdefault(name, Change(name, found.version, found.version, ""))
    rivals = {family(name) for name, change in changes.items() if not change.after}

    def is_essential(change: Change) -> bool:
        """What another package brings with it need not be declared."""
        if change.before == change.after:
            return family(change.name) in rivals or bool(change.name in asked and asked[change.name].extras)
        if change.before:
            return change.name in asked or not is_cuda_part(change.name)
        is_wanted = change.name in asked or not (asked or is_cuda_part(change.name))
        return is_wanted and not packages.dependents(change.name)

    choices = []
    for change in changes.values():
        limit = str(asked[change.name].specifier) if change.name in asked else ""
        conda_name, _, conda_version = (change.conda_spec or "").partition("==")
        choices.append(
            Choice(
                change.name,
                change.before,
                conda_version or change.after,
                removed=not change.after,
                limit=limit if _tells_apart(limit, change) else "",
                extras=frozenset(asked[change.name].extras if change.name in asked else ()),
                essential=is_essential(change),
                conda_name=conda_name or None,
                index=_index_of(change),
            )
        )
    return [*choices, *_conda_choices(plans)]


def _tells_apart(limit: str, change: Change) -> bool:
    """Whether the range admits the cure and keeps the fault out."""
    admits_the_fault = change.before and allows(limit, change.before)
    return bool(change.after) and allows(limit, str(change.after)) and not admits_the_fault and "==" not in limit


def _index_of(change: Change) -> str | None:
    """A mirror's address is written into the project only if it holds no secret."""
    variant = torch_variant(change.name, change.after or "")
    if not variant:
        return None
    index = torch_index(variant)
    return index if without_secrets(index) == index else public_torch_index(variant)


def _conda_choices(plans: Sequence[Plan]) -> Iterator[Choice]:
    for spec in (spec for plan in plans for spec in plan.remedy.conda):
        if found := re.fullmatch(r"([\w.-]+)(.*)", spec):
            yield Choice(found[1], limit=found[2].strip(), conda_name=found[1])
