"""What compiling a torch extension needs on this machine, and the exact commands for it."""

import shlex
from dataclasses import dataclass, field

from rldoctor.base.text.wording import listed
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.extensions import facts_of
from rldoctor.hardware.frameworks.reading import minor_release
from rldoctor.installers.system import SYSTEM_INSTALL
from rldoctor.matrices.lookup import numbers, toolkit
from rldoctor.model.evidence import is_own_build
from rldoctor.model.findings import Fix, advice
from rldoctor.model.requirements import public
from rldoctor.model.snapshot import CUDA_HEADERS, Build, CudaToolkit, Distribution, Toolchain
from rldoctor.registry.rules import Case

_USUAL_GIGABYTES_PER_JOB = 4
_FIRST_CUDA_WITH_NVCC_WHEEL = (13,)
_FIRST_CUDA_ON_CONDA_FORGE = (12,)
_COMPILER_PACKAGE = {"apt": "g++", "dnf": "gcc-c++", "apk": "g++", "pacman": "gcc", "zypper": "gcc-c++"}
_HEADERS_PACKAGE = {"apt": "python{}-dev", "dnf": "python{}-devel", "apk": "python3-dev", "zypper": "python3-devel"}


@dataclass
class Preparation:
    """What has to happen before a build can start."""

    lacks: list[str] = field(default_factory=list)  # each in words
    commands: list[list[str]] = field(default_factory=list)  # those that supply what can be supplied
    variables: dict[str, str] = field(default_factory=dict)


def building(distribution: Distribution, torch: Build, case: Case, *, with_cuda: bool) -> Fix:
    """Give the commands that compile this distribution against the installed torch."""
    toolchain = case.snapshot.toolchain
    facts = facts_of(distribution.name)
    summary = f"compile {distribution.name} against {torch}"
    if not toolchain:
        return advice(summary)
    ready = prepare(torch, case, toolchain, with_cuda=with_cuda)
    gigabytes_per_job = (facts and facts.gigabytes_per_job) or _USUAL_GIGABYTES_PER_JOB
    _limit_jobs(ready, toolchain, gigabytes_per_job)
    # A generation is a card's capability rounded down, such as 80 for sm_86.
    generations = ";".join(dict.fromkeys(str(sm // 10 * 10) for sm in _targets(torch, case)))
    if facts:
        for setting in facts.build_settings:
            name, _, value = setting.format(generations=generations).partition("=")
            ready.variables[name] = value
    absent_tools = [name for name in ("ninja", "setuptools", "wheel") if not case.packages.find(name)]
    if absent_tools:
        ready.commands.append([*_pip(case), *absent_tools])
    flags = ["--no-build-isolation", "--no-cache-dir", "--no-deps", "--force-reinstall"]
    command = shlex.join([*_pip(case), *flags, *_source(distribution)])
    if ready.lacks:
        summary += f". First: {'; '.join(ready.lacks)}"
    else:
        summary += ", for which this machine has all that it needs"
    return advice(summary, *map(shlex.join, ready.commands), " ".join([*assignments(ready), command]))


def _limit_jobs(ready: Preparation, toolchain: Toolchain, gigabytes_per_job: int) -> None:
    """Allow as many compiler jobs as the free memory and the cores can hold, and at least one."""
    jobs = toolchain.free_memory // (gigabytes_per_job << 30)
    if not jobs:
        free_gigabytes = toolchain.free_memory / 2**30
        ready.lacks.append(f"one job may take {gigabytes_per_job} GB, and {free_gigabytes:.1f} GB of memory is free")
    ready.variables["MAX_JOBS"] = str(max(min(jobs, toolchain.cores), 1))


def assignments(ready: Preparation) -> list[str]:
    return [f"{name}={shlex.quote(value)}" for name, value in ready.variables.items()]


def prepare(torch: Build, case: Case, toolchain: Toolchain, *, with_cuda: bool) -> Preparation:
    """Work out what this machine lacks for a build, and the commands and variables that make up for it."""
    ready = Preparation()
    manager = case.host.package_manager or ""
    system_packages = []
    if not toolchain.compiler:
        ready.lacks.append("there is no C++ compiler")
        system_packages.append(_COMPILER_PACKAGE.get(manager))
    if not toolchain.python_headers:
        ready.lacks.append("Python's headers are missing")
        system_packages.append(_HEADERS_PACKAGE.get(manager, "").format(case.python.minor))
    if with_cuda and torch.cuda:
        cards = _targets(torch, case)
        chosen = _best_toolkit(toolchain, torch.cuda, cards) or _new_toolkit(ready, torch.cuda, cards, case, toolchain)
        _use(chosen, ready, toolchain)
        ready.variables["TORCH_CUDA_ARCH_LIST"] = ";".join(f"{sm // 10}.{sm % 10}" for sm in cards)
        if toolchain.gcc and chosen.newest_gcc and toolchain.gcc > chosen.newest_gcc:
            newest = chosen.newest_gcc
            ready.lacks.append(f"nvcc {chosen.cuda} takes gcc {newest} at most, and this is gcc {toolchain.gcc}")
            ready.variables |= {"CC": f"gcc-{newest}", "CXX": f"g++-{newest}"}
            if manager == "apt":
                system_packages.append(f"g++-{newest}")
    names = [name for name in system_packages if name]
    if names:
        ready.commands.insert(0, [*SYSTEM_INSTALL[manager], *names])
    return ready


def _targets(torch: Build, case: Case) -> list[int]:
    """List this machine's cards or, where it has none, those that torch was compiled for."""
    if case.capabilities:
        return case.capabilities
    return [int(kernel.removeprefix("sm_")) for kernel in torch.kernels if kernel.startswith("sm_")]


def _best_toolkit(toolchain: Toolchain, cuda: str, cards: list[int]) -> CudaToolkit | None:
    """Choose an installed toolkit that compiles for these cards, of the same minor release of CUDA if there is one.

    torch refuses an nvcc of another major release, and only warns of another minor one.
    """
    fitting = []
    for installed in toolchain.toolkits:
        if cudnn.major(installed.cuda) != cudnn.major(cuda) or "cuda_runtime.h" not in installed.headers:
            continue
        if not installed.cards or set(cards) <= set(installed.cards):
            fitting.append(installed)
    return min(fitting, key=lambda installed: installed.cuda != minor_release(cuda), default=None)


def _new_toolkit(ready: Preparation, cuda: str, cards: list[int], case: Case, toolchain: Toolchain) -> CudaToolkit:
    """Offer a toolkit inside the environment, which needs no root and leaves the system's alone."""
    cuda = minor_release(cuda)
    other_releases = listed(installed.cuda for installed in toolchain.toolkits)
    lack = f"there is no nvcc for CUDA {cudnn.major(cuda)} and this card"
    if other_releases:
        lack += f", only for {other_releases}"
    known = toolkit(cuda)
    if known and known.max_sm and any(sm > known.max_sm for sm in cards):
        ready.lacks.append(f"CUDA {cuda} cannot compile for sm_{max(cards)}, so torch must be for a later CUDA")
    if numbers(cuda) >= _FIRST_CUDA_WITH_NVCC_WHEEL:
        home = f"{case.python.site[0]}/nvidia/cu{cudnn.major(cuda)}"
        ready.lacks.append(f"{lack}, so put one in the environment")
        ready.commands.append([*_pip(case), f"cuda-toolkit[nvcc,nvvm,crt,cccl,cudart]=={cuda}.*"])
        return CudaToolkit(home, cuda, headers={"cuda_runtime.h": f"{home}/include"}, links_runtime=False)
    if numbers(cuda) >= _FIRST_CUDA_ON_CONDA_FORGE:
        home = f"{case.python.prefix}/cuda"
        target = "sbsa" if case.python.linux_on_arm else "x86_64"
        ready.lacks.append(f"{lack}, so put one in the environment")
        packages = [f"cuda-version={cuda}", "cuda-nvcc", "cuda-cudart-dev"]
        ready.commands.append(["conda", "create", "--yes", "--prefix", home, "--channel", "conda-forge", *packages])
        return CudaToolkit(home, cuda, headers={"cuda_runtime.h": f"{home}/targets/{target}-linux/include"})
    ready.lacks.append(f"{lack}, so install CUDA {cuda} from https://developer.nvidia.com/cuda-toolkit-archive")
    home = f"/usr/local/cuda-{cuda}"
    return CudaToolkit(home, cuda, headers=dict.fromkeys(CUDA_HEADERS, f"{home}/include"))


def _use(chosen: CudaToolkit, ready: Preparation, toolchain: Toolchain) -> None:
    """Point the build at that toolkit, and at NVIDIA's wheels for the headers that it lacks."""
    ready.variables["CUDA_HOME"] = chosen.home
    headers = toolchain.wheel_headers | chosen.headers
    folders = sorted(set(headers.values()) - {f"{chosen.home}/include"})
    if folders:
        ready.variables["CPATH"] = ":".join(folders)
    absent = [name for name in CUDA_HEADERS if name not in headers]
    if absent:
        ready.lacks.append(f"the toolkit lacks {listed(absent)}, which its libraries' development packages have")
    if not chosen.links_runtime:  # NVIDIA's wheel has only the versioned file, and the linker wants the plain name
        ready.commands.append(
            ["ln", "-sf", f"libcudart.so.{cudnn.major(chosen.cuda)}", f"{chosen.home}/lib/libcudart.so"]
        )


def _pip(case: Case) -> list[str]:
    if case.packages.find("pip"):
        return ["python", "-m", "pip", "install"]
    return ["uv", "pip", "install"]


def _source(distribution: Distribution) -> list[str]:
    """Return the arguments that make pip build this distribution from its source."""
    facts = facts_of(distribution.name)
    release = public(distribution.version)
    if is_own_build(distribution):
        if not distribution.editable or not distribution.origin:
            return ["PATH_TO_ITS_SOURCE"]
        if distribution.origin.startswith("file:"):
            return [distribution.origin]
        return [f"git+{distribution.origin}"]
    if facts and facts.repository:
        return [facts.repository.format(version=release)]
    return ["--no-binary", distribution.name, f"{distribution.name}=={release}"]
