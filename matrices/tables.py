"""The schema of each CSV table, and its loader. A table is read when it is first needed."""

import csv
import os
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

Words = tuple[str, ...]  # separated by spaces in the file


class Toolkit(NamedTuple):
    cuda: str
    linux_driver: str
    windows_driver: str
    min_sm: int
    max_sm: int | None
    source: str


class DriverBranch(NamedTuple):
    branch: int
    cuda: str
    source: str


class Card(NamedTuple):
    name: str
    sm: int
    generation: str
    source: str


class TorchBuild(NamedTuple):
    release: str
    python_min: str
    python_max: str
    variant: str
    on_pypi: bool
    kernels: Words
    cudnn: str
    torchvision: str
    torchaudio: str
    source: str


class TorchArmBuild(NamedTuple):
    """A CUDA build for 64-bit Arm. Its Pythons, cuDNN and companions are those of the same build for x86-64."""

    release: str
    variant: str
    on_pypi: bool
    kernels: Words
    tagged_companions: bool  # torchvision's and torchaudio's versions end in the variant, as torch's does
    source: str


class EarlyTorch(NamedTuple):
    """Releases from before the table of builds. They are recognised, but never offered as a cure."""

    releases: str
    pypi_cuda: str
    newest_cuda: str  # of all its builds, which is the one that conda prefers
    source: str


class ImagePython(NamedTuple):
    """The Python in an image whose tags name only the framework's release."""

    image: str
    tags: str
    python: str
    source: str


class TensorFlowBuild(NamedTuple):
    release: str
    python_min: str
    python_max: str
    cuda: str
    cudnn: str
    kernels: Words
    linux_gpu_distribution: str
    windows_gpu_distribution: str
    source: str


class JaxBuild(NamedTuple):
    release: str  # and later ones, up to the next release in the table
    python_min: str
    cuda: str
    extra: str
    cudnn: str
    min_sm: int
    source: str


class CudnnDrop(NamedTuple):
    release: str  # and later ones
    framework: str  # empty if cuDNN itself has dropped the cards
    lowest_sm: int
    safe_release: str  # the newest that has dropped none of them
    source: str


class PtxFault(NamedTuple):
    """Releases whose PTX should serve a newer card, and is known not to."""

    framework: str
    versions: str
    from_sm: int
    severity: Literal["error", "warning"]
    reason: str
    source: str


class ExtensionFacts(NamedTuple):
    """What the files of a torch extension do not say about it."""

    distribution: str
    exact_cuda: str  # the releases that need torch's very CUDA, where others take any of the same major release
    lowest_sm: int | None
    has_wheels: bool  # on PyPI
    compiles_at_run_time: bool
    repository: str  # where its source is, if the index has none
    build_settings: Words  # variables for its build; {generations} stands for the cards, as in 80;90
    gigabytes_per_job: int | None
    source: str


class ExtensionRelease(NamedTuple):
    distribution: str
    version: str
    torch: str
    python: str  # empty where the index can say
    cuda: Words  # major or minor releases; none if it has no CUDA code
    wheel: str  # the pattern of its URL, if it is on no index
    source: str


class Publisher(NamedTuple):
    address: str  # a wheel whose URL begins so is its makers' own
    source: str


class CudaFile(NamedTuple):
    library: str
    cuda: str
    linux_file: str
    windows_file: str
    wheel: str
    source: str


class SystemPackage(NamedTuple):
    file: str
    apt: str
    dnf: str
    apk: str
    pacman: str
    zypper: str
    conda: str
    source: str


class RemovedName(NamedTuple):
    package: str
    name: str
    removed_in: str
    restored_in: str
    replacement: str
    source: str


class Conflict(NamedTuple):
    package: str
    versions: str
    needs: str
    when: Literal["always", "pins"]  # "pins": an installed copy is judged by its files and by running it
    severity: Literal["error", "warning"]
    reason: str
    source: str


class SourceBuild(NamedTuple):
    distribution: str
    wheel_only: bool  # it publishes wheels, and its source is too slow or too hard to build on the way
    files: Words  # the programs and headers that compiling it needs, as system-packages.csv names them
    note: str
    source: str


class ErrorCode(NamedTuple):
    api: Literal["cuda", "nvml"]
    number: int
    name: Words
    message: str
    meaning: str
    advice: str
    source: str


class Module(NamedTuple):
    module: str
    distribution: str
    source: str


class StandIn(NamedTuple):
    distribution: str
    family: str  # members install the same modules, so any one meets a requirement on another
    traits: Words  # what sets it apart in its family: gpu, more-modules or headless
    source: str


class Library(NamedTuple):
    distribution: str
    versions: str
    trains_with: Words
    entry: Words  # alternatives, newest layout first; none if importing it would change the environment
    exercise: str  # a function of probes/live.py
    source: str


class Release(NamedTuple):
    package: str
    version: str
    requires_python: str
    linux: Words  # Python tags of the x86-64 wheels; "source" where there is only a source archive
    windows: Words
    requires: str  # on other packages of this table, or on any if it has no wheel; separated by " | "
    source: str


FILES: dict[type, str] = {
    Toolkit: "cuda",
    DriverBranch: "drivers",
    Card: "gpus",
    TorchBuild: "torch",
    TorchArmBuild: "torch-arm",
    EarlyTorch: "torch-early",
    ImagePython: "images",
    TensorFlowBuild: "tensorflow",
    JaxBuild: "jax",
    CudnnDrop: "cudnn-drops",
    PtxFault: "ptx-faults",
    ExtensionFacts: "extensions",
    ExtensionRelease: "extension-releases",
    Publisher: "publishers",
    CudaFile: "cuda-libraries",
    SystemPackage: "system-packages",
    RemovedName: "removed-names",
    Conflict: "conflicts",
    ErrorCode: "error-codes",
    Module: "modules",
    StandIn: "stand-ins",
    Library: "libraries",
    Release: "releases",
    SourceBuild: "source-builds",
}
FOLDER = os.path.dirname(__file__)
Row = TypeVar("Row")


def table(row: type[Row]) -> tuple[Row, ...]:
    return _load(row)  # type: ignore[arg-type]


@cache
def _load(row: Any) -> tuple[Any, ...]:
    readers = [_reader(kind) for kind in row.__annotations__.values()]
    with open(os.path.join(FOLDER, f"{FILES[row]}.csv"), encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file)
    if tuple(header) != row._fields:
        raise ValueError(f"{FILES[row]}.csv must have the columns {', '.join(row._fields)}")
    return tuple(row(*(read(cell) for read, cell in zip(readers, line, strict=True))) for line in lines)


def _reader(kind: Any) -> Callable[[str], Any]:
    if get_origin(kind) is Literal:
        return {choice: choice for choice in get_args(kind)}.__getitem__
    readers: dict[Any, Callable[[str], Any]] = {
        str: str,
        int: int,
        int | None: lambda cell: int(cell) if cell else None,
        bool: {"yes": True, "no": False}.__getitem__,
        Words: lambda cell: tuple(cell.split()),
    }
    return readers[kind]
