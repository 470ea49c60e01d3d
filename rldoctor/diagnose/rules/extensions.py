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
from rldoctor.model.snapshot import Build, Distribution, Extension
from rldoctor.registry.rules import Case, Layer, Role, rule


@rule("extension-mismatch", Layer.CUDA, Role.EITHER)
def extension_mismatch(case: Case) -> Iterator[Finding]:
    """A package's compiled code was built for another torch, CUDA, C++ ABI or card.

    Its metadata seldom says so. Its binaries do, since they name every function that they take from torch. `fix`
    installs a release whose binaries fit. Where there is none, the finding has the commands that compile it here.
    """
    torch = _torch(case)
    for extension in case.snapshot.extensions:
        found = case.packages.by_name.get(extension.distribution)
        fault = misfit(extension, found.version, torch, case.capabilities) if found and torch else None
        if not found or not torch or not fault or not _matters(found, fault, torch, case):
            continue
        build = f"for CUDA {torch.cuda}" if torch.cuda else "without CUDA"
        yield Finding(
            "error" if _cannot_be_imported(found, fault, case) else "warning",
            f"{found.name} does not fit this {'card' if fault.kind == 'kernels' else 'torch'}",
            f"{found} {fault.reason}. This is {torch}, built {build}.",
            _cure(found, extension, fault, torch, case),
            tuple(
                f"{file_name(extension.file)} has an undefined symbol {each[:120]}"
                for each in extension.missing_symbols[:2]
            ),
            (found.name,),
            costs_gpu=not fault.stops_loading,
            suspects=(torch.distribution,),
        )


def _torch(case: Case) -> Build | None:
    return next((each for each in case.snapshot.builds if each.framework == "torch"), None)


def _matters(found: Distribution, fault: Misfit, torch: Build, case: Case) -> bool:
    if found.name in COMPANIONS:
        pinned_elsewhere = any(
            n.name == "torch" and not allows(n.specifier, torch.version) for n in case.packages.needs[found.name]
        )
        # They pin torch, so another release is a conflict of requirements. Their kernels are those of their torch.
        if pinned_elsewhere or case.imports(found.name) or fault.kind == "kernels":
            return False
    elif not fault.stops_loading:
        return bool(case.gpus) and "BNB_CUDA_VERSION" not in case.snapshot.variables
    if fault.kind == "libraries" and not torch.cuda:  # with a GPU, it is torch that has to change
        return not case.gpus and _has_failed(found, case)
    return True


def _has_failed(found: Distribution, case: Case) -> bool:
    if probe := case.probe(found.name):
        return probe.failed
    return any(fault.distribution == found.name and fault.essential for fault in case.snapshot.load_faults)


def _cannot_be_imported(found: Distribution, fault: Misfit, case: Case) -> bool:
    """Most of these packages go on without their compiled part. torchvision and torchaudio do not."""
    return found.name in COMPANIONS or (fault.stops_loading and _has_failed(found, case))


def _cure(found: Distribution, extension: Extension, fault: Misfit, torch: Build, case: Case) -> Fix:
    facts = facts_of(found.name)
    if fault.kind == "kernels" and facts and facts.lowest_sm and min(case.capabilities) < facts.lowest_sm:
        return advice(f"do without {found.name}, which supports no card below sm_{facts.lowest_sm}")
    with_cuda = bool(extension.kernels or extension.cuda or extension.links_cuda or extension.missing_libraries)
    if is_own_build(found):
        return building(found, torch, case, with_cuda=with_cuda)
    release, _, variant = torch.version.partition("+")
    if found.name in COMPANIONS:
        if not torch_rows(release) or not tables_describe(case.packages.by_name[torch.distribution]):
            return advice(f"install {found.name} from the same source as {torch}, in the build for the same CUDA")
        remedy = companions_for(release, variant or None, case)
        return repair(f"install {listed(remedy.require)}, made for {torch}", remedy)
    known = known_release(found.name, found.version, torch, case.python) if fault.kind != "kernels" else None
    # The planner tries the index's releases, newest first, until the binaries of one fit.
    search = [] if facts and not facts.has_wheels else [Remedy(require=(f"{found.name}!={found.version}",))]
    if known:
        return repair(f"install {known}, made for {torch}", Remedy(require=(known,)), *search)
    by_hand = building(found, torch, case, with_cuda=with_cuda)
    if not search:
        return by_hand
    commands = (
        "rldoctor fix --apply --only extension-mismatch",
        *(["# or else:", *by_hand.commands] if by_hand.commands else []),
    )
    return Fix(f"install the newest release whose binaries fit, or else {by_hand.summary}", commands, tuple(search))


@rule("extension-cannot-compile", Layer.CUDA, Role.EITHER)
def extension_cannot_compile(case: Case) -> Iterator[Finding]:
    """A package compiles its CUDA code when it is first used, as DeepSpeed does, and the compilers for that are amiss.

    The CUDA that comes with torch's wheels has no nvcc. It needs one of the same major release, and a C++ compiler.
    """
    torch, toolchain = _torch(case), case.snapshot.toolchain
    if not torch or not torch.cuda or not toolchain or not case.gpus:
        return
    in_use = next((each for each in toolchain.toolkits if each.in_use), None)
    if not in_use:
        why = "finds no nvcc"
    elif cudnn.major(in_use.cuda) != cudnn.major(torch.cuda):
        why = f"would use the nvcc of CUDA {in_use.cuda} in {in_use.home}"
    elif not toolchain.compiler or (toolchain.gcc or 0) > (in_use.newest_gcc or 99):
        why = "finds no C++ compiler that nvcc accepts"
    else:
        return
    ready = prepare(torch, case, toolchain, with_cuda=True)
    summary = "; ".join(ready.lacks) or f"use the toolkit in {ready.variables['CUDA_HOME']}"
    for found in case.packages.by_name.values():
        if (facts := facts_of(found.name)) and facts.compiles_at_run_time:
            yield Finding(
                "warning",
                f"{found.name} can't compile its CUDA code",
                f"{found} compiles it at first use, for the CUDA {torch.cuda} of {torch}, and {why}.",
                advice(summary, *map(shlex.join, ready.commands), " ".join(["export", *assignments(ready)])),
                packages=(found.name,),
            )
