"""What to install: the declared needs as an index can meet them, and what the imports show to be missing from those."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date

from rldoctor.base.system.processes import in_parallel
from rldoctor.matrices.lookup import distribution_of, family
from rldoctor.model.project import Import, Need, Project
from rldoctor.model.requirements import is_cuda_part, is_valid_name, normalised, public
from rldoctor.workflows.setup.index import wheel_provides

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
    """All that can be told without asking an index."""
    needs = Needs()
    for need in project.needs:
        if _is_replaced_by_pip(need, project):
            continue
        renamed = replace(need, name=_CONDA_NAMES.get(need.name, need.name)) if need.conda else need
        if not need.conda or _is_on_an_index(renamed, project):
            needs.declared.append(_for_an_index(renamed))
        else:
            needs.conda_only.append(need)
    while group := _best_group(project, needs):
        needs.inferred += group
    for each in _uncovered(project, needs):
        if usual := distribution_of(each.module):
            needs.inferred.append(Need(usual, file=each.file, line=each.line))
    needs.declared = [_as_the_authors_had_it(need, project) for need in needs.declared]
    needs.inferred = [_as_the_authors_had_it(need, project) for need in needs.inferred]
    return needs


def _is_replaced_by_pip(need: Need, project: Project) -> bool:
    """pip runs after conda, so where both pin a package, the authors ended with pip's release."""
    return need.conda and any(other.name == need.name and other.version and not other.conda for other in project.needs)


def _as_the_authors_had_it(need: Need, project: Project) -> Need:
    """Give a repository the commit of the lock file, and an open requirement the version that the README states."""
    if need.source.startswith("git+"):
        locked = [other for other in project.locked if other.name == need.name and other.source.startswith("git+")]
        return replace(need, source=locked[0].source) if locked else need
    for stated in project.tested_with:
        if family(stated.name) == family(need.name) and not need.specifier and not need.source:
            return replace(need, specifier=stated.specifier, file=stated.file, line=stated.line)
    return need


def add_guesses(project: Project, needs: Needs, python: str, day: date | None) -> None:
    """For a module that is not well known, the distribution of its own name counts if its wheel has the module."""
    modules = {each.top: each for each in _uncovered(project, needs) if each.reach == "required"}
    asked = [each for each in modules.values() if is_valid_name(normalised(each.top))][:_MOST_GUESSES]
    answers = in_parallel(lambda each: wheel_provides(normalised(each.top), each.top, python, day), asked, 4)
    proved = [each for each, provides in zip(asked, answers, strict=True) if provides]
    needs.unknown = [each for each in modules.values() if each not in proved]
    for each in proved:
        need = _as_the_authors_had_it(Need(normalised(each.top), file=each.file, line=each.line), project)
        if needs.declared:
            needs.if_missing[each.top] = need
        else:
            needs.inferred.append(need)


def _is_on_an_index(need: Need, project: Project) -> bool:
    """conda's zlib or readline is a C library, and the same name on an index is a stranger's."""
    is_imported = any(need.provides(each.module) for each in project.imports)
    return need.name not in _ONLY_CONDAS and (need.is_well_known or is_imported)


def _for_an_index(need: Need) -> Need:
    """OpenCV's wheels add a fourth number to the version that conda has."""
    if need.conda and need.name == "opencv-python" and need.version:
        return replace(need, specifier=f"=={need.version}.*")
    return need


def _uncovered(project: Project, needs: Needs) -> Iterator[Import]:
    """A project that declares its needs is taken at its word about imports that may never run."""
    reaches = ["required"] if project.needs else ["required", "deferred"]
    if not project.needs and not any(each.reach == "required" for each in project.imports):
        reaches.append("elsewhere")
    for each in project.imports:
        if each.reach in reaches and not any(need.provides(each.module) for need in needs.wanted):
            yield each


def _best_group(project: Project, needs: Needs) -> list[Need]:
    """What is new in the extra, file or install line that covers most of the imports, with the least besides."""
    uncovered, present = list(_uncovered(project, needs)), {family(need.name) for need in needs.wanted}
    # A framework that only the instructions name is needed even if the program loads it by name at run time.
    uncovered += [each for each in project.imports if _is_the_only_framework(each, project) and each.top not in present]
    groups: dict[str, list[Need]] = {}
    for need in project.mentioned:
        if family(need.name) not in present and (not need.conda or _is_on_an_index(need, project)):
            groups.setdefault(need.group, []).append(need)

    def merit(group: list[Need]) -> tuple[int, bool, int]:
        useful = [need for need in group if any(need.provides(each.module) for each in uncovered)]
        return len({family(need.name) for need in useful}), any(need.specifier for need in useful), -len(group)

    # An install line is for running the project. An extra or a file may be for its manual or its tests.
    candidates = [group for name, group in groups.items() if merit(group)[0] and not _is_for_development(name)]
    return max(candidates, key=merit, default=[])


def _is_for_development(group: str) -> bool:
    return any(word in group.lower() for word in ("dev", "test", "docs", "lint")) and ":" not in group


def _is_the_only_framework(wanted: Import, project: Project) -> bool:
    return {each.top for each in project.imports} & {"torch", "jax", "tensorflow"} == {wanted.top}


def for_the_machine(need: Need, *, has_gpu: bool) -> Need | None:
    """Without what accepts a licence, the choice of a torch build, and CUDA's parts where there is no card."""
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
