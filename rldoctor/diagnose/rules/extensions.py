"""Packages that are compiled against torch, such as torchrl, flash-attn, xformers and bitsandbytes."""

import shlex
from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.building import assignments, building, prepare
from rldoctor.diagnose.rules.files import file_name
from rldoctor.hardware.catalogue import torch_rows
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.extensions import Misfit, facts_of, known_release, misfit
from rldoctor.hardware.frameworks.torch import COMPANIONS, companions_for
from rldoctor.model.evidence import is_own_build, tables_describe
from rldoctor.model.findings import Finding, Fix, Remedy, advice, repair
from rldoctor.model.requirements import allows
from rldoctor.model.snapshot import Build, CudaToolkit, Distribution, Extension, Toolchain
from rldoctor.registry.rules import Case, Layer, Role, rule


@rule("extension-mismatch", Layer.CUDA, Role.EITHER)
def extension_mismatch(case: Case) -> Iterator[Finding]:
    """A package's compiled code was built for another torch, CUDA, C++ ABI or card.

    Its metadata seldom says so. Its binaries do, since they name every function that they take from torch. `fix`
    installs a release whose binaries fit. Where there is none, the finding has the commands that compile it here.
    """
    torch = case.snapshot.build_of("torch")
    if not torch:
        return
    for extension in case.snapshot.extensions:
        found = case.packages.by_name.get(extension.distribution)
        if not found:
            continue
        fault = misfit(extension, found.version, torch, case.capabilities)
        if not fault or not _matters(found, fault, torch, case):
            continue
        build = f"for CUDA {torch.cuda}" if torch.cuda else "without CUDA"
        symbols = extension.missing_symbols[:2]
        yield Finding(
            "error" if _cannot_be_imported(found, fault, case) else "warning",
            f"{found.name} does not fit this {'card' if fault.kind == 'kernels' else 'torch'}",
            f"{found} {fault.reason}. This is {torch}, built {build}.",
            _cure(found, extension, fault, torch, case),
            tuple(f"{file_name(extension.file)} has an undefined symbol {symbol[:120]}" for symbol in symbols),
            (found.name,),
            costs_gpu=not fault.stops_loading,
            suspects=(torch.distribution,),
        )


def _matters(found: Distribution, fault: Misfit, torch: Build, case: Case) -> bool:
    if found.name in COMPANIONS:
        needs = case.packages.needs[found.name]
        pinned_elsewhere = any(need.name == "torch" and not allows(need.specifier, torch.version) for need in needs)
        # They pin torch, so another release is a conflict of requirements. Their kernels are those of their torch.
        if pinned_elsewhere or case.imports(found.name) or fault.kind == "kernels":
            return False
    elif not fault.stops_loading:
        return bool(case.gpus) and "BNB_CUDA_VERSION" not in case.snapshot.variables
    if fault.kind == "libraries" and not torch.cuda:  # with a GPU, it is torch that has to change
        return not case.gpus and _has_failed(found, case)
    return True


def _has_failed(found: Distribution, case: Case) -> bool:
    probe = case.probe(found.name)
    if probe:
        return probe.failed
    return any(fault.distribution == found.name and fault.essential for fault in case.snapshot.load_faults)


def _cannot_be_imported(found: Distribution, fault: Misfit, case: Case) -> bool:
    """Tell whether the fault stops the package's import.

    Most of these packages go on without their compiled part. torchvision and torchaudio do not.
    """
    return found.name in COMPANIONS or (fault.stops_loading and _has_failed(found, case))


def _cure(found: Distribution, extension: Extension, fault: Misfit, torch: Build, case: Case) -> Fix:
    facts = facts_of(found.name)
    if fault.kind == "kernels" and facts and facts.lowest_sm and min(case.capabilities) < facts.lowest_sm:
        return advice(f"do without {found.name}, which supports no card below sm_{facts.lowest_sm}")
    with_cuda = bool(extension.kernels or extension.cuda or extension.links_cuda or extension.missing_libraries)
    if is_own_build(found):
        return building(found, torch, case, with_cuda=with_cuda)
    if found.name in COMPANIONS:
        return _companion_cure(found, torch, case)
    known = None
    if fault.kind != "kernels":
        known = known_release(found.name, found.version, torch, case.python)
    search = []
    if not facts or facts.has_wheels:
        # The planner tries the index's releases, newest first, until the binaries of one fit.
        search.append(Remedy(require=(f"{found.name}!={found.version}",)))
    if known:
        return repair(f"install {known}, made for {torch}", Remedy(require=(known,)), *search)
    by_hand = building(found, torch, case, with_cuda=with_cuda)
    if not search:
        return by_hand
    commands = ["rldoctor fix --apply --only extension-mismatch"]
    if by_hand.commands:
        commands += ["# or else:", *by_hand.commands]
    summary = f"install the newest release whose binaries fit, or else {by_hand.summary}"
    return Fix(summary, tuple(commands), tuple(search))


def _companion_cure(found: Distribution, torch: Build, case: Case) -> Fix:
    """Offer the releases of torch's companions, such as torchvision, that were made for the installed torch."""
    release, _, variant = torch.version.partition("+")
    if not torch_rows(release) or not tables_describe(case.packages.by_name[torch.distribution]):
        return advice(f"install {found.name} from the same source as {torch}, in the build for the same CUDA")
    remedy = companions_for(release, variant or None, case)
    return repair(f"install {listed(remedy.require)}, made for {torch}", remedy)


@rule("extension-cannot-compile", Layer.CUDA, Role.EITHER)
def extension_cannot_compile(case: Case) -> Iterator[Finding]:
    """A package compiles its CUDA code when it is first used, as DeepSpeed does, and the compilers for that are amiss.

    The CUDA that comes with torch's wheels has no nvcc. It needs one of the same major release, and a C++ compiler.
    """
    torch = case.snapshot.build_of("torch")
    toolchain = case.snapshot.toolchain
    if not torch or not torch.cuda or not toolchain or not case.gpus:
        return
    why = _compiler_fault(toolchain, torch.cuda)
    if not why:
        return
    ready = prepare(torch, case, toolchain, with_cuda=True)
    summary = "; ".join(ready.lacks) or f"use the toolkit in {ready.variables['CUDA_HOME']}"
    for found in case.packages.by_name.values():
        facts = facts_of(found.name)
        if facts and facts.compiles_at_run_time:
            yield Finding(
                "warning",
                f"{found.name} can't compile its CUDA code",
                f"{found} compiles it at first use, for the CUDA {torch.cuda} of {torch}, and {why}.",
                advice(summary, *map(shlex.join, ready.commands), " ".join(["export", *assignments(ready)])),
                packages=(found.name,),
            )


def _compiler_fault(toolchain: Toolchain, cuda: str) -> str | None:
    """Say what keeps a package from compiling for that CUDA, if anything does."""
    in_use = _toolkit_in_use(toolchain)
    if not in_use:
        return "finds no nvcc"
    if cudnn.major(in_use.cuda) != cudnn.major(cuda):
        return f"would use the nvcc of CUDA {in_use.cuda} in {in_use.home}"
    gcc_too_new = (toolchain.gcc or 0) > (in_use.newest_gcc or 99)  # 99 stands for no known limit
    if not toolchain.compiler or gcc_too_new:
        return "finds no C++ compiler that nvcc accepts"
    return None


def _toolkit_in_use(toolchain: Toolchain) -> CudaToolkit | None:
    for toolkit in toolchain.toolkits:
        if toolkit.in_use:
            return toolkit
    return None
