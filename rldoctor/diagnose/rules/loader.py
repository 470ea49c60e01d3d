"""Compiled code that the system's loader would refuse."""

import re
from collections import defaultdict
from collections.abc import Iterator

from packaging.requirements import Requirement

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.files import file_name, reinstalling
from rldoctor.matrices.lookup import system_package
from rldoctor.matrices.tables import CudaFile, table
from rldoctor.model.findings import Finding, Fix, Remedy, Severity, advice, repair
from rldoctor.model.requirements import bare, is_cuda_part, normalised
from rldoctor.model.snapshot import LoadFault
from rldoctor.registry.rules import Case, Layer, Role, rule

_DRIVER_FILES = ("libcuda.so", "libnvidia-", "nvcuda.dll")
_CUDA_FILES = ("libcu", "libnv", "libnccl")
_VISUAL_CPP = re.compile(r"(msvcp|vcruntime|vcomp|concrt|msvcr)\d", re.IGNORECASE)
_VISUAL_CPP_CURE = (
    "install the Microsoft Visual C++ Redistributable from https://aka.ms/vs/17/release/vc_redist.x64.exe"
)


def _grouped(case: Case, *kinds: str) -> dict[str, list[LoadFault]]:
    """Faults by distribution. One in a module that its package can do without is left out."""
    groups = defaultdict(list)
    for fault in case.snapshot.load_faults:
        probe = case.probe(fault.distribution)
        if fault.gpu_only:
            matters = bool(case.gpus) and not (probe and probe.gpu)
        elif probe and probe.failed:
            matters = fault.essential or fault.library in probe.output or "DLL load failed" in probe.error
        else:
            matters = fault.essential and not case.imports(fault.distribution)
        if fault.kind in kinds and matters:
            groups[fault.distribution].append(fault)
    return groups


def _subject(fault: LoadFault, case: Case) -> str:
    return f"{fault.module} of {case.named(fault.distribution)}"


def _packages(fault: LoadFault) -> tuple[str, ...]:
    return (fault.distribution, *filter(None, [fault.owner]))


@rule("library-shadowed", Layer.CUDA, Role.EITHER)
def library_shadowed(case: Case) -> Iterator[Finding]:
    """An unsuitable copy of a library is loaded in place of the right one that the environment has.

    LD_LIBRARY_PATH outranks the RUNPATH by which most NVIDIA wheels find each other, so an old toolkit there wins.
    """
    for name, faults in _grouped(case, "version", "symbol", "architecture").items():
        if fault := next((fault for fault in faults if fault.better_copy), None):
            folder = (fault.path or "")[: -len(fault.library) - 1]
            yield Finding(
                "error",
                f"{fault.via} hides the environment's {fault.library}",
                f"{case.named(name)} gets {fault.path} through {fault.via}, and it lacks {fault.details[0]}, "
                f"which {file_name(fault.needed_by)} needs.",
                advice(f"take {folder} off {fault.via}; the environment has its own copy"),
                (f"the right copy is {fault.better_copy}",),
                (name,),
            )


@rule("missing-system-library", Layer.LOADER, Role.EITHER)
def missing_system_library(case: Case) -> Iterator[Finding]:
    """An extension module links to libraries that this system lacks.

    An import names only the first. This follows every dependency, and names them all.
    """
    for name, faults in _grouped(case, "missing").items():
        files = sorted({fault.library for fault in faults})
        only_driver = all(file.startswith(_DRIVER_FILES) for file in files)
        severity: Severity = "warning" if only_driver and not case.gpus else "error"
        yield Finding(
            severity,
            f"{faults[0].module.partition('.')[0]} can't load: {listed(files, 8)} "
            f"{'are' if files[1:] else 'is'} missing",
            f"{_subject(faults[0], case)} needs {listed(files, 40)}, which the loader does not find.",
            _supply(files, name, case),
            tuple(f"{file_name(fault.needed_by)} needs {fault.library}" for fault in faults[:8]),
            (name, *_wheels_of(files)),
        )


def _wheels_of(files: list[str]) -> list[str]:
    rows = (row for row in table(CudaFile) if row.wheel and (row.linux_file in files or row.windows_file in files))
    return [re.split("[<>=]", row.wheel)[0] for row in rows]


def _absent_cuda_wheels(name: str, case: Case) -> list[Requirement]:
    """List the wheels of NVIDIA's that a distribution asks for, itself or through another, and that are not there."""
    absent = []
    for user in sorted(case.packages.closure(name)):
        for need in case.packages.needs.get(user, []):
            if is_cuda_part(normalised(need.name)) and not case.packages.find(need.name):
                absent.append(need)
    return absent


def _supply(files: list[str], name: str, case: Case) -> Fix:
    absent = _absent_cuda_wheels(name, case)
    if absent and any(file.startswith(_CUDA_FILES) and not file.startswith(_DRIVER_FILES) for file in files):
        summary = f"install {listed(need.name for need in absent)}, which {name} requires"
        return repair(summary, Remedy(require=tuple(map(bare, absent))))
    if case.python.windows:
        cures = [_VISUAL_CPP_CURE] if any(map(_VISUAL_CPP.match, files)) else []
        if "zlibwapi.dll" in map(str.lower, files):
            cures.append("put zlib's 64-bit zlibwapi.dll on PATH, or use cuDNN 8.9.4 or later, which has it built in")
        return advice("; ".join(cures) or f"put the folder that holds {listed(files)} in reach; never use a DLL site")
    manager = case.host.package_manager
    packages = {file: getattr(system_package(file), manager or "apt", "") for file in files}
    known, unknown = sorted(set(filter(None, packages.values()))), [file for file in files if not packages[file]]
    if unknown:
        origin = "the matching CUDA toolkit and driver" if any("libcu" in f for f in unknown) else "their packages"
        return advice(f"install {listed([*known, origin], 20)} for {listed(unknown)}, or reinstall {name}")
    headless = f", or use {name}-headless" if name.startswith("opencv") and "headless" not in name else ""
    summary = f"install the system packages {listed(known, 20)}{headless}"
    return repair(summary, Remedy(system=tuple(known))) if manager else advice(f"{summary} (Debian's names)")


def upgrade_with_conda(library: str, case: Case) -> Fix | None:
    """Offer a newer release of the conda package that put this library in the environment, if one did."""
    start = file_name(library).split(".")[0].replace("+", "x")
    for package in case.snapshot.conda:
        if package.name.startswith(start) and library.startswith(case.python.prefix):
            return repair(f"upgrade conda's {package.name}", Remedy(conda=(f"{package.name}>{package.version}",)))
    return None


@rule("missing-symbol-version", Layer.LOADER, Role.EITHER)
def missing_symbol_version(case: Case) -> Iterator[Finding]:
    """A module was compiled against a newer C or C++ runtime than the one that would be loaded.

    conda's Python loads the environment's libstdc++ before the system's, so code compiled here can outgrow it.
    """
    for name, faults in _grouped(case, "version").items():
        fault = faults[0]
        if upgrade := upgrade_with_conda(fault.path or "", case):
            fix = upgrade
        elif fault.via == "LD_LIBRARY_PATH":
            fix = advice(f"take the folder of {fault.path} off LD_LIBRARY_PATH")
        else:
            fix = advice(f"use a newer {fault.library}, or a release of {name} that was built for this system")
        yield Finding(
            "error",
            f"{name} needs a newer {fault.library}",
            f"{_subject(fault, case)} needs {listed(fault.details, 3)}, which {fault.path} does not have.",
            fix,
            (f"found through {fault.via}",),
            _packages(fault),
        )


@rule("undefined-symbol", Layer.RL, Role.EITHER)
def undefined_symbol(case: Case) -> Iterator[Finding]:
    """A module was compiled against another release of a library than the one installed, which lacks what it calls."""
    for name, faults in _grouped(case, "symbol").items():
        fault = faults[0]
        provider = case.packages.by_name.get(fault.owner or "")
        newer = Remedy(require=(f"{provider.name}>{provider.version}",)) if provider else None
        yield Finding(
            "error",
            f"{name} does not fit {provider or fault.library}",
            f"{file_name(fault.needed_by)}, which {case.named(name)} loads, has an undefined symbol "
            f"{fault.details[0][:120]} that {fault.path} does not define.",
            repair(f"upgrade {provider.name}", newer)
            if provider and newer and provider.name.startswith("nvidia-")
            else advice(f"install or compile the {name} that was made for {provider or fault.library}"),
            packages=_packages(fault),
        )


@rule("wrong-architecture", Layer.LOADER, Role.EITHER)
def wrong_architecture(case: Case) -> Iterator[Finding]:
    """A library is for another processor, is 32-bit under a 64-bit Python, or is no library at all (WinError 193)."""
    for name, faults in _grouped(case, "architecture", "corrupt").items():
        fault, owner = faults[0], case.packages.by_name.get(faults[0].owner or "")
        why = (
            fault.details[0]
            if fault.kind == "corrupt"
            else "it is for {}, and this Python is for {}".format(*fault.details)
        )
        yield Finding(
            "error",
            f"{name} can't load {fault.library}",
            f"{_subject(fault, case)} gets {fault.path}, but {why}"
            + (" (32-bit against 64-bit)." if "for x86," in why else "."),
            reinstalling(owner) if owner else advice(f"replace that file, or take its folder off {fault.via}"),
            packages=_packages(fault),
        )
