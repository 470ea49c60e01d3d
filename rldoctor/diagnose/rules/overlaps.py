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
    row = tensorflow_row(version) if name == "tensorflow" else None
    if row:
        return name == gpu_distribution(row, case.python)
    return "gpu" in traits(name) or (name == "tensorflow" and not case.python.windows)


def _gpu_builds(overlap: Overlap, case: Case) -> list[str]:
    return [n for n, v in zip(overlap.names, overlap.versions, strict=True) if _is_gpu_build(n, v, case)]


def _winner(overlap: Overlap) -> str:
    return overlap.names[overlap.on_disk.index(max(overlap.on_disk))]


def _label(overlap: Overlap, name: str) -> str:
    return f"{name} {overlap.versions[overlap.names.index(name)]}"


def _keep(overlap: Overlap, name: str) -> Remedy:
    """Removing only the intruder would take the shared files with it, so the keeper is reinstalled too."""
    return Remedy(remove=tuple(other for other in overlap.names if other != name), reinstall=(name,))


def _own_builds(overlap: Overlap, case: Case) -> list[str]:
    return [name for name in overlap.names if (found := case.packages.by_name.get(name)) and is_own_build(found)]


def _keeping(overlap: Overlap, name: str, case: Case) -> Fix:
    if own := _own_builds(overlap, case):
        others = listed(other for other in overlap.names if other != own[0])
        return advice(f"uninstall {others}, then install your own build of {own[0]} again from where it came")
    remedy = _keep(overlap, name)
    return repair(f"remove {listed(remedy.remove)}, reinstall {_label(overlap, name)}", remedy)


def _origin(name: str, case: Case) -> str:
    dependents = case.packages.dependents(name)
    return f" {listed(dependents)} pulled {name} in." if dependents else ""


def _one_generation(overlap: Overlap) -> bool:
    return len({numbers(version)[:1] for version in overlap.versions}) == 1


def _hides_gpu_build(overlap: Overlap, case: Case) -> bool:
    builds = _gpu_builds(overlap, case)
    return (
        bool(builds)
        and _winner(overlap) not in builds
        and _one_generation(overlap)
        and len({*map(family, overlap.names)}) == 1
    )


@rule("cpu-build-shadows-gpu", Layer.FILES, Role.CAUSE)
def cpu_build_shadows_gpu(case: Case) -> Iterator[Finding]:
    """A CPU build was installed over a GPU build of the same package. Nothing fails: training is just slow.

    It is repaired on machines without a GPU too, since images are built on those.
    """
    for overlap in case.snapshot.overlaps:
        if _hides_gpu_build(overlap, case):
            intruder, victim = _winner(overlap), _gpu_builds(overlap, case)[0]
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
        related = len({*map(family, overlap.names)}) == 1
        severity: Severity = "warning"
        if not one_release and (overlap.binary or related):
            severity = "error"
        elif one_release and related and (winner in _gpu_builds(overlap, case) or case.imports(winner)):
            severity = "info"
        yield Finding(
            severity,
            f"{listed(overlap.names)} overwrite each other",
            f"{_label(overlap, winner)} overwrote files of {listed(_label(overlap, name) for name in losers)}, "
            f"such as {overlap.sample}." + "".join(_origin(name, case) for name in overlap.names),
            _choose(overlap, case, related),
            (_evidence(overlap),),
            (*losers, winner),
        )


def _choose(overlap: Overlap, case: Case, related: bool) -> Fix:
    winner, wanted = _winner(overlap), [name for name in overlap.names if case.packages.dependents(name)]
    if related and (_one_generation(overlap) or family(winner) != "tensorflow"):
        unloadable = any(
            fault.kind == "missing" and fault.distribution in overlap.names for fault in case.snapshot.load_faults
        )
        gpu_builds = _gpu_builds(overlap, case)

        def merit(name: str) -> tuple[bool, ...]:
            headless = unloadable and "headless" in traits(name)
            return name in gpu_builds, "more-modules" in traits(name), headless, name == winner

        return _keeping(overlap, max(overlap.names, key=merit), case)
    if not related and len(wanted) == 1:
        return _keeping(overlap, wanted[0], case)
    if not related and wanted:
        users = listed(user for name in wanted for user in case.packages.dependents(name))
        return Fix(f"{users} can't share these files: use builds for one CUDA major release, or separate environments")
    if _own_builds(overlap, case):
        return _keeping(overlap, winner, case)
    options = [replace(_keep(overlap, name), option=name) for name in overlap.names]
    choices = " or ".join(_label(overlap, name) for name in overlap.names)
    return repair(f"keep {choices}, whichever your code is written for: `rldoctor fix --choose NAME`", *options)


def _evidence(overlap: Overlap) -> str:
    shares = ", ".join(f"{count} are {name}'s" for name, count in zip(overlap.names, overlap.on_disk, strict=True))
    return f"of {counted(overlap.disputed, 'disputed file')} on disk, {shares}"
