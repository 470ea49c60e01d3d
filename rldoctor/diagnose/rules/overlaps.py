"""Distributions that were installed over each other."""

from collections.abc import Iterator
from dataclasses import replace

from rldoctor.base.text.wording import counted, listed
from rldoctor.hardware.catalogue import tensorflow_row
from rldoctor.hardware.frameworks.tensorflow import gpu_distribution
from rldoctor.matrices.lookup import family, numbers, traits
from rldoctor.model.evidence import is_own_build
from rldoctor.model.findings import Finding, Fix, Remedy, Severity, advice, repair
from rldoctor.model.snapshot import Overlap
from rldoctor.registry.rules import Case, Layer, Role, rule


def _is_gpu_build(name: str, version: str, case: Case) -> bool:
    if name != "tensorflow":
        return "gpu" in traits(name)
    row = tensorflow_row(version)
    if row:
        return name == gpu_distribution(row, case.python)
    return "gpu" in traits(name) or not case.python.windows


def _gpu_builds(overlap: Overlap, case: Case) -> list[str]:
    releases = zip(overlap.names, overlap.versions, strict=True)
    return [name for name, version in releases if _is_gpu_build(name, version, case)]


def _winner(overlap: Overlap) -> str:
    """Return the distribution that has the most of the disputed files on disk."""
    return overlap.names[overlap.on_disk.index(max(overlap.on_disk))]


def _label(overlap: Overlap, name: str) -> str:
    return f"{name} {overlap.versions[overlap.names.index(name)]}"


def _keep(overlap: Overlap, name: str) -> Remedy:
    """Return a remedy that keeps one distribution and removes the others.

    Removing only the intruder would take the shared files with it, so the keeper is reinstalled too.
    """
    return Remedy(remove=tuple(other for other in overlap.names if other != name), reinstall=(name,))


def _own_builds(overlap: Overlap, case: Case) -> list[str]:
    names = []
    for name in overlap.names:
        found = case.packages.by_name.get(name)
        if found and is_own_build(found):
            names.append(name)
    return names


def _keeping(overlap: Overlap, name: str, case: Case) -> Fix:
    own = _own_builds(overlap, case)
    if own:
        others = listed(other for other in overlap.names if other != own[0])
        return advice(f"uninstall {others}, then install your own build of {own[0]} again from where it came")
    remedy = _keep(overlap, name)
    return repair(f"remove {listed(remedy.remove)}, reinstall {_label(overlap, name)}", remedy)


def _origin(name: str, case: Case) -> str:
    dependents = case.packages.dependents(name)
    return f" {listed(dependents)} pulled {name} in." if dependents else ""


def _one_generation(overlap: Overlap) -> bool:
    return len({numbers(version)[:1] for version in overlap.versions}) == 1


def _one_family(overlap: Overlap) -> bool:
    return len(set(map(family, overlap.names))) == 1


def _hides_gpu_build(overlap: Overlap, case: Case) -> bool:
    builds = _gpu_builds(overlap, case)
    if not builds or _winner(overlap) in builds:
        return False
    return _one_generation(overlap) and _one_family(overlap)


@rule("cpu-build-shadows-gpu", Layer.FILES, Role.CAUSE)
def cpu_build_shadows_gpu(case: Case) -> Iterator[Finding]:
    """A CPU build was installed over a GPU build of the same package. Nothing fails: training is just slow.

    It is repaired on machines without a GPU too, since images are built on those.
    """
    for overlap in case.snapshot.overlaps:
        if _hides_gpu_build(overlap, case):
            intruder = _winner(overlap)
            victim = _gpu_builds(overlap, case)[0]
            yield Finding(
                case.gpu_loss(breaks=bool(case.gpus)),
                f"{family(victim)} will run on the CPU",
                f"{_label(overlap, intruder)} (CPU) overwrote the files of {_label(overlap, victim)}."
                + _origin(intruder, case),
                _keeping(overlap, victim, case),
                (_evidence(overlap),),
                (victim, intruder),
                costs_gpu=True,
            )


@rule("overlapping-distributions", Layer.FILES, Role.CAUSE)
def overlapping_distributions(case: Case) -> Iterator[Finding]:
    """Two distributions install different files at the same paths, so the folder is a mixture of both.

    pip allows this without a word. Uninstalling one then deletes files of the other.
    """
    for overlap in case.snapshot.overlaps:
        if _hides_gpu_build(overlap, case) or len(set(overlap.names)) < len(overlap.names):
            continue
        winner = _winner(overlap)
        losers = [name for name in overlap.names if name != winner]
        one_release = len(set(overlap.versions)) == 1
        related = _one_family(overlap)
        severity: Severity = "warning"
        if not one_release and (overlap.binary or related):
            severity = "error"
        elif one_release and related and (winner in _gpu_builds(overlap, case) or case.imports(winner)):
            severity = "info"
        overwritten = listed(_label(overlap, name) for name in losers)
        cause = f"{_label(overlap, winner)} overwrote files of {overwritten}, such as {overlap.sample}."
        for name in overlap.names:
            cause += _origin(name, case)
        yield Finding(
            severity,
            f"{listed(overlap.names)} overwrite each other",
            cause,
            _choose(overlap, case, related),
            (_evidence(overlap),),
            (*losers, winner),
        )


def _choose(overlap: Overlap, case: Case, related: bool) -> Fix:
    """Say which distribution to keep, or leave that to the user where nothing decides it."""
    winner = _winner(overlap)
    wanted = [name for name in overlap.names if case.packages.dependents(name)]
    if related and (_one_generation(overlap) or family(winner) != "tensorflow"):
        return _keeping(overlap, _best_variant(overlap, case), case)
    if not related and len(wanted) == 1:
        return _keeping(overlap, wanted[0], case)
    if not related and wanted:
        users = []
        for name in wanted:
            users += case.packages.dependents(name)
        return Fix(
            f"{listed(users)} can't share these files: use builds for one CUDA major release, or separate environments"
        )
    if _own_builds(overlap, case):
        return _keeping(overlap, winner, case)
    options = [replace(_keep(overlap, name), option=name) for name in overlap.names]
    choices = " or ".join(_label(overlap, name) for name in overlap.names)
    return repair(f"keep {choices}, whichever your code is written for: `rldoctor fix --choose NAME`", *options)


def _best_variant(overlap: Overlap, case: Case) -> str:
    """Choose among variants of one package.

    A GPU build is best, then one with more modules, then a headless one if libraries are missing, then the one on disk.
    """
    winner = _winner(overlap)
    gpu_builds = _gpu_builds(overlap, case)
    faults = case.snapshot.load_faults
    unloadable = any(fault.kind == "missing" and fault.distribution in overlap.names for fault in faults)

    def merit(name: str) -> tuple[bool, ...]:
        headless = unloadable and "headless" in traits(name)
        return name in gpu_builds, "more-modules" in traits(name), headless, name == winner

    return max(overlap.names, key=merit)


def _evidence(overlap: Overlap) -> str:
    shares = ", ".join(f"{count} are {name}'s" for name, count in zip(overlap.names, overlap.on_disk, strict=True))
    return f"of {counted(overlap.disputed, 'disputed file')} on disk, {shares}"
