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
    return [row for row in torch_builds(arm) if numbers(row.release)[:2] == numbers(version)[:2]]


def torch_builds(arm: bool) -> list[TorchBuild]:
    if not arm:
        return list(table(TorchBuild))
    on_x86 = {(row.release, row.variant): row for row in table(TorchBuild)}
    return [
        on_x86[row.release, row.variant]._replace(on_pypi=row.on_pypi, kernels=row.kernels, source=row.source)
        for row in table(TorchArmBuild)
    ]


def has_tagged_companions(version: str) -> bool:
    """Tell whether torchvision and torchaudio for that torch on Arm have the variant in their versions."""
    return all(
        row.tagged_companions for row in table(TorchArmBuild) if numbers(row.release)[:2] == numbers(version)[:2]
    )


def tensorflow_row(version: str) -> TensorFlowBuild | None:
    return next((row for row in table(TensorFlowBuild) if numbers(row.release)[:2] == numbers(version)[:2]), None)


def jax_rows(version: str) -> list[JaxBuild]:
    earlier = [row for row in table(JaxBuild) if numbers(row.release) <= numbers(version)]
    return [row for row in earlier if row.release == earlier[-1].release]


def variant_cuda(variant: str) -> str:
    """cu124 is 12.4."""
    return f"{variant[2:-1]}.{variant[-1]}"


def has_python(row: TorchBuild | TensorFlowBuild, python: str) -> bool:
    return numbers(row.python_min) <= numbers(python)[:2] <= numbers(row.python_max)


def runs_on(kernels: Iterable[str], sm: int) -> str | None:
    """How a card runs a build: by "machine code", by "PTX" that the driver compiles, or not at all."""
    targets = [(kind, int(number)) for kind, _, number in (k.partition("_") for k in kernels) if number.isdigit()]
    same_family = [number for kind, number in targets if kind == "sm" and number // 10 == sm // 10 and number <= sm]
    if sm in same_family or (same_family and sm not in _JETSONS):
        return "machine code"
    return "PTX" if any(kind == "compute" and number <= sm for kind, number in targets) else None


def predates(cuda: str, sm: int) -> bool:
    """Whether that CUDA came before the card's generation, so that no build of it has machine code for the card."""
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
    return ((row.windows_driver if windows else row.linux_driver) or None) if row else None


def driver_runs(cuda: str, driver: Driver, *, windows: bool) -> bool | None:
    """From CUDA 11, any driver of the same major release will do. None if it can't be told.

    libcuda's own word comes first, since a forward-compatibility package raises it above the kernel module's.
    """
    if driver.cuda_version:
        needed, offered = numbers(cuda)[:2], numbers(driver.cuda_version)
        return needed[:1] <= offered[:1] if needed[0] >= _MINOR_COMPATIBILITY else needed <= offered
    floor = lowest_driver(cuda, windows=windows)
    return numbers(driver.version) >= numbers(floor) if driver.version and floor else None
