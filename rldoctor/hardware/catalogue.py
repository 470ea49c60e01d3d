"""The published builds of each framework, and whether one can run on a given driver and card."""

from collections.abc import Iterable

from rldoctor.matrices.lookup import numbers, toolkit
from rldoctor.matrices.tables import JaxBuild, PtxFault, TensorFlowBuild, TorchArmBuild, TorchBuild, table
from rldoctor.model.conflicts import can_both_hold
from rldoctor.model.requirements import covers, is_version, public
from rldoctor.model.snapshot import Driver

_JETSONS = (53, 62, 72, 87)  # they take no desktop machine code
_MINOR_COMPATIBILITY = 11


def is_jetson(sm: int) -> bool:
    return sm in _JETSONS


def torch_rows(version: str, *, arm: bool = False) -> list[TorchBuild]:
    """List the CUDA builds of that minor release."""
    return [row for row in torch_builds(arm) if _same_minor(row.release, version)]


def torch_builds(arm: bool) -> list[TorchBuild]:
    if not arm:
        return list(table(TorchBuild))
    on_x86 = {(row.release, row.variant): row for row in table(TorchBuild)}
    builds = []
    for row in table(TorchArmBuild):
        x86_build = on_x86[row.release, row.variant]
        builds.append(x86_build._replace(on_pypi=row.on_pypi, kernels=row.kernels, source=row.source))
    return builds


def has_tagged_companions(version: str) -> bool:
    """Tell whether torchvision and torchaudio for that torch on Arm have the variant in their versions."""
    return all(row.tagged_companions for row in table(TorchArmBuild) if _same_minor(row.release, version))


def tensorflow_row(version: str) -> TensorFlowBuild | None:
    for row in table(TensorFlowBuild):
        if _same_minor(row.release, version):
            return row
    return None


def _same_minor(first: str, second: str) -> bool:
    return numbers(first)[:2] == numbers(second)[:2]


def jax_rows(version: str) -> list[JaxBuild]:
    earlier = [row for row in table(JaxBuild) if numbers(row.release) <= numbers(version)]
    return [row for row in earlier if row.release == earlier[-1].release]


def variant_cuda(variant: str) -> str:
    """Return the CUDA release of a variant: cu124 is 12.4."""
    return f"{variant[2:-1]}.{variant[-1]}"


def has_python(row: TorchBuild | TensorFlowBuild, python: str) -> bool:
    return numbers(row.python_min) <= numbers(python)[:2] <= numbers(row.python_max)


def runs_on(kernels: Iterable[str], sm: int) -> str | None:
    """Say how a card runs a build: by "machine code", by "PTX" that the driver compiles, or not at all."""
    same_family = []
    has_ptx = False
    for kernel in kernels:
        kind, _, digits = kernel.partition("_")
        if not digits.isdigit():
            continue
        target = int(digits)
        if kind == "sm" and target // 10 == sm // 10 and target <= sm:
            same_family.append(target)
        elif kind == "compute" and target <= sm:
            has_ptx = True
    if sm in same_family or (same_family and sm not in _JETSONS):
        return "machine code"
    return "PTX" if has_ptx else None


def predates(cuda: str, sm: int) -> bool:
    """Tell whether that CUDA came before the card's generation, so that no build of it has machine code for it."""
    row = toolkit(cuda)
    return bool(row and row.max_sm and row.max_sm // 10 < sm // 10)


def ptx_fault(framework: str, version: str, sm: int, *, or_later: bool = False) -> PtxFault | None:
    """Find what is known to go wrong when that card runs the PTX of that release, or of a later one."""
    for row in table(PtxFault):
        if or_later and is_version(version):
            applies = can_both_hold(row.versions, f">={public(version)}")
        else:
            applies = covers(row.versions, version)
        if row.framework == framework and sm >= row.from_sm and applies:
            return row
    return None


def lowest_driver(cuda: str, *, windows: bool) -> str | None:
    row = toolkit(cuda)
    if not row:
        return None
    driver = row.windows_driver if windows else row.linux_driver
    return driver or None


def driver_runs(cuda: str, driver: Driver, *, windows: bool) -> bool | None:
    """Tell whether the driver runs that CUDA, or return None if it can't be told.

    From CUDA 11, any driver of the same major release will do. libcuda's own word comes first, since a
    forward-compatibility package raises it above the kernel module's.
    """
    if driver.cuda_version:
        needed = numbers(cuda)[:2]
        offered = numbers(driver.cuda_version)
        if needed[0] >= _MINOR_COMPATIBILITY:
            return needed[:1] <= offered[:1]
        return needed <= offered
    floor = lowest_driver(cuda, windows=windows)
    if not driver.version or not floor:
        return None
    return numbers(driver.version) >= numbers(floor)
