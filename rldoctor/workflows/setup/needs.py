"""What to install: the declared needs as an index can meet them, and what the imports show to be missing from those."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date

from rldoctor.base.system.processes import in_parallel
from rldoctor.matrices.lookup import distribution_of, family
from rldoctor.model.project import Import, Need, Project
from rldoctor.model.requirements import is_cuda_part, is_valid_name, normalised, public
from rldoctor.workflows.setup.index import provides

_MOST_GUESSES = 20
_CONDA_NAMES = {"opencv": "opencv-python", "py-opencv": "opencv-python", "tensorflow-base": "tensorflow"}
_ONLY_CONDAS = {"yaml", "zlib", "lz4", "snappy", "glfw", "setuptools"}  # C libraries or tools under Python-like names


@dataclass
class Needs:
    declared: list[Need] = field(default_factory=list)
    inferred: list[Need] = field(default_factory=list)  # each has the place of its import, or of its mention
    # A declared package may provide these modules under another name, so they are installed only if still missing.
    if_missing: dict[str, Need] = field(default_factory=dict)
    unknown: list[Import] = field(default_factory=list)
    conda_only: list[Need] = field(default_factory=list)

    @property
    def wanted(self) -> list[Need]:
        return [*self.declared, *self.inferred]


def stated_needs(project: Project) -> Needs:
    """Return the project's needs, as far as they can be told without asking an index."""
    needs = Needs()
    for need in project.needs:
        if not need.conda:
            needs.declared.append(need)
            continue
        if _is_replaced_by_pip(need, project):
            continue
        renamed = replace(need, name=_CONDA_NAMES.get(need.name, need.name))
        if _is_on_an_index(renamed, project):
            needs.declared.append(_for_an_index(renamed))
        else:
            needs.conda_only.append(need)
    while group := _best_group(project, needs):
        needs.inferred += group
    for imported in _uncovered(project, needs):
        usual = distribution_of(imported.module)
        if usual:
            needs.inferred.append(Need(usual, file=imported.file, line=imported.line))
    needs.declared = [_as_the_authors_had_it(need, project) for need in needs.declared]
    needs.inferred = [_as_the_authors_had_it(need, project) for need in needs.inferred]
    return needs


def _is_replaced_by_pip(need: Need, project: Project) -> bool:
    """Say whether pip pins this conda package too. pip runs after conda, so the authors ended with pip's release."""
    return need.conda and any(other.name == need.name and other.version and not other.conda for other in project.needs)


def _as_the_authors_had_it(need: Need, project: Project) -> Need:
    """Give a repository the commit of the lock file, and an open requirement the version that the README states."""
    if need.source.startswith("git+"):
        for locked in project.locked:
            if locked.name == need.name and locked.source.startswith("git+"):
                return replace(need, source=locked.source)
        return need
    for stated in project.tested_with:
        if family(stated.name) == family(need.name) and not need.specifier and not need.source:
            return replace(need, specifier=stated.specifier, file=stated.file, line=stated.line)
    return need


def add_guesses(project: Project, needs: Needs, python: str, day: date | None) -> None:
    """For each module that is not well known, add the distribution of its own name if its files hold the module."""
    by_module = {}
    for imported in _uncovered(project, needs):
        if imported.reach == "required":
            by_module[imported.top] = imported

    def has_wheel(imported: Import) -> bool:
        return provides(normalised(imported.top), imported.top, python, day)

    askable = [imported for imported in by_module.values() if is_valid_name(normalised(imported.top))]
    asked = askable[:_MOST_GUESSES]
    answers = in_parallel(has_wheel, asked, 4)
    proved = [imported for imported, provides in zip(asked, answers, strict=True) if provides]
    needs.unknown = [imported for imported in by_module.values() if imported not in proved]
    for imported in proved:
        guess = Need(normalised(imported.top), file=imported.file, line=imported.line)
        need = _as_the_authors_had_it(guess, project)
        if needs.declared:
            needs.if_missing[imported.top] = need
        else:
            needs.inferred.append(need)


def _is_on_an_index(need: Need, project: Project) -> bool:
    """Say whether a conda package can be had from an index under the same name.

    conda's zlib or readline is a C library, and the same name on an index is a stranger's.
    """
    is_imported = _provides_any(need, project.imports)
    return need.name not in _ONLY_CONDAS and (need.is_well_known or is_imported)


def _provides_any(need: Need, imports: Iterable[Import]) -> bool:
    return any(need.provides(imported.module) for imported in imports)


def _for_an_index(need: Need) -> Need:
    """Return the need as an index can meet it. OpenCV's wheels add a fourth number to the version that conda has."""
    if need.conda and need.name == "opencv-python" and need.version:
        return replace(need, specifier=f"=={need.version}.*")
    return need


def _uncovered(project: Project, needs: Needs) -> Iterator[Import]:
    """Yield the imports that none of the needs provides.

    A project that declares its needs is taken at its word about imports that may never run.
    """
    if project.needs:
        reaches = ["required"]
    elif any(imported.reach == "required" for imported in project.imports):
        reaches = ["required", "deferred"]
    else:
        reaches = ["required", "deferred", "elsewhere"]
    for imported in project.imports:
        if imported.reach in reaches and not any(need.provides(imported.module) for need in needs.wanted):
            yield imported


def _best_group(project: Project, needs: Needs) -> list[Need]:
    """Return what is new in the extra, file or install line that covers most of the imports, with the least besides."""
    uncovered = list(_uncovered(project, needs))
    present = {family(need.name) for need in needs.wanted}
    # A framework that only the instructions name is needed even if the program loads it by name at run time.
    for imported in project.imports:
        if _is_the_only_framework(imported, project) and imported.top not in present:
            uncovered.append(imported)
    groups: dict[str, list[Need]] = {}
    for need in project.mentioned:
        if family(need.name) not in present and (not need.conda or _is_on_an_index(need, project)):
            groups.setdefault(need.group, []).append(need)

    def merit(group: list[Need]) -> tuple[int, bool, int]:
        useful = [need for need in group if _provides_any(need, uncovered)]
        useful_families = {family(need.name) for need in useful}
        states_a_version = any(need.specifier for need in useful)
        return len(useful_families), states_a_version, -len(group)

    candidates = []
    for name, group in groups.items():
        is_useful = any(_provides_any(need, uncovered) for need in group)
        # An install line is for running the project. An extra or a file may be for its manual or its tests.
        if is_useful and not _is_for_development(name):
            candidates.append(group)
    return max(candidates, key=merit, default=[])


def _is_for_development(group: str) -> bool:
    return any(word in group.lower() for word in ("dev", "test", "docs", "lint")) and ":" not in group


def _is_the_only_framework(wanted: Import, project: Project) -> bool:
    modules = {imported.top for imported in project.imports}
    frameworks = modules & {"torch", "jax", "tensorflow"}
    return frameworks == {wanted.top}


def for_the_machine(need: Need, *, has_gpu: bool) -> Need | None:
    """Return the need as this machine should have it, or None if it is of no use here.

    That is without what accepts a licence, the choice of a torch build, and CUDA's parts where there is no card.
    """
    need = need.without_licence()
    if need.name.startswith(("torch", "jaxlib")) and not need.source:
        need = replace(need, specifier=public(need.specifier))
    if family(need.name) == "jax":  # the extra that suits the card is chosen once the release is known
        need = replace(need, extras=tuple(extra for extra in need.extras if not extra.startswith(("cuda", "tpu"))))
    if has_gpu:
        return need
    if need.name.startswith("jax-cuda") or (is_cuda_part(need.name) and need.name != "nvidia-ml-py"):
        return None
    name = "tensorflow" if need.name == "tensorflow-gpu" else need.name
    return replace(need, name=name, extras=tuple(extra for extra in need.extras if "cuda" not in extra))
