"""Compiled code that the system's loader would refuse."""

import re
from collections import defaultdict
from collections.abc import Iterator

from packaging.requirements import Requirement

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.files import file_name, reinstalling
from rldoctor.installers.system import System, needs_sudo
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
    """Group the faults of those kinds by distribution. One in a module that its package can do without is left out."""
    groups = defaultdict(list)
    for fault in case.snapshot.load_faults:
        if fault.kind in kinds and _matters(fault, case):
            groups[fault.distribution].append(fault)
    return groups


def _matters(fault: LoadFault, case: Case) -> bool:
    probe = case.probe(fault.distribution)
    if fault.gpu_only:
        return bool(case.gpus) and not (probe and probe.gpu)
    if probe and probe.failed:
        return fault.essential or fault.library in probe.output or "DLL load failed" in probe.error
    return fault.essential and not case.imports(fault.distribution)


def _subject(fault: LoadFault, case: Case) -> str:
    return f"{fault.module} of {case.named(fault.distribution)}"


def _packages(fault: LoadFault) -> tuple[str, ...]:
    if fault.owner:
        return (fault.distribution, fault.owner)
    return (fault.distribution,)


@rule("library-shadowed", Layer.CUDA, Role.EITHER)
def library_shadowed(case: Case) -> Iterator[Finding]:
    """An unsuitable copy of a library is loaded in place of the right one that the environment has.

    LD_LIBRARY_PATH outranks the RUNPATH by which most NVIDIA wheels find each other, so an old toolkit there wins.
    """
    for name, faults in _grouped(case, "version", "symbol", "architecture").items():
        fault = _first_with_better_copy(faults)
        if fault:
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


def _first_with_better_copy(faults: list[LoadFault]) -> LoadFault | None:
    for fault in faults:
        if fault.better_copy:
            return fault
    return None


@rule("missing-system-library", Layer.LOADER, Role.EITHER)
def missing_system_library(case: Case) -> Iterator[Finding]:
    """An extension module links to libraries that this system lacks.

    An import names only the first. This follows every dependency, and names them all.
    """
    for name, faults in _grouped(case, "missing").items():
        files = sorted({fault.library for fault in faults})
        only_driver = all(file.startswith(_DRIVER_FILES) for file in files)
        severity: Severity = "warning" if only_driver and not case.gpus else "error"
        top_module = faults[0].module.partition(".")[0]
        verb = "are" if len(files) > 1 else "is"
        yield Finding(
            severity,
            f"{top_module} can't load: {listed(files, 8)} {verb} missing",
            f"{_subject(faults[0], case)} needs {listed(files, 40)}, which the loader does not find.",
            _supply(files, name, case),
            tuple(f"{file_name(fault.needed_by)} needs {fault.library}" for fault in faults[:8]),
            (name, *_wheels_of(files)),
        )


def _wheels_of(files: list[str]) -> list[str]:
    """List the names of NVIDIA's wheels that hold any of these files."""
    names = []
    for row in table(CudaFile):
        if row.wheel and (row.linux_file in files or row.windows_file in files):
            names.append(re.split("[<>=]", row.wheel)[0])
    return names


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
        return _supply_on_windows(files)
    return _supply_from_system_packages(files, name, case)


def _supply_on_windows(files: list[str]) -> Fix:
    cures = []
    if any(map(_VISUAL_CPP.match, files)):
        cures.append(_VISUAL_CPP_CURE)
    if "zlibwapi.dll" in map(str.lower, files):
        cures.append("put zlib's 64-bit zlibwapi.dll on PATH, or use cuDNN 8.9.4 or later, which has it built in")
    return advice("; ".join(cures) or f"put the folder that holds {listed(files)} in reach; never use a DLL site")


def _supply_from_system_packages(files: list[str], name: str, case: Case) -> Fix:
    manager = case.host.package_manager
    packages = set()
    unknown_files = []
    for file in files:
        package = getattr(system_package(file), manager or "apt", "")
        if package:
            packages.add(package)
        else:
            unknown_files.append(file)
    known = sorted(packages)
    if unknown_files:
        needs_cuda = any("libcu" in file for file in unknown_files)
        origin = "the matching CUDA toolkit and driver" if needs_cuda else "their packages"
        return advice(f"install {listed([*known, origin], 20)} for {listed(unknown_files)}, or reinstall {name}")
    summary = f"install the system packages {listed(known, 20)}"
    if name.startswith("opencv") and "headless" not in name:
        summary += f", or use {name}-headless"
    if manager == "dnf" and "openmpi" in known:  # Fedora and its relatives keep it off the paths
        install = System(manager, known, sudo=needs_sudo()).lines()
        return advice(f"{summary}, and load Open MPI's module in each shell", *install, "module load mpi")
    if manager:
        return repair(summary, Remedy(system=tuple(known)))
    return advice(f"{summary} (Debian's names)")


def upgrade_with_conda(library: str, case: Case) -> Fix | None:
    """Offer a newer release of the conda package that put this library in the environment, if one did."""
    start = file_name(library).split(".")[0].replace("+", "x")  # libstdc++.so.6 is in libstdcxx or libstdcxx-ng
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
        upgrade = upgrade_with_conda(fault.path or "", case)
        if upgrade:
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
        if provider and provider.name.startswith("nvidia-"):
            fix = repair(f"upgrade {provider.name}", Remedy(require=(f"{provider.name}>{provider.version}",)))
        else:
            fix = advice(f"install or compile the {name} that was made for {provider or fault.library}")
        yield Finding(
            "error",
            f"{name} does not fit {provider or fault.library}",
            f"{file_name(fault.needed_by)}, which {case.named(name)} loads, has an undefined symbol "
            f"{fault.details[0][:120]} that {fault.path} does not define.",
            fix,
            packages=_packages(fault),
        )


@rule("wrong-architecture", Layer.LOADER, Role.EITHER)
def wrong_architecture(case: Case) -> Iterator[Finding]:
    """A library is for another processor, is 32-bit under a 64-bit Python, or is no library at all (WinError 193)."""
    for name, faults in _grouped(case, "architecture", "corrupt").items():
        fault = faults[0]
        if fault.kind == "corrupt":
            why = fault.details[0]
        else:
            why = "it is for {}, and this Python is for {}".format(*fault.details)
        if "for x86," in why:
            why += " (32-bit against 64-bit)"
        owner = case.packages.by_name.get(fault.owner or "")
        if owner:
            fix = reinstalling(owner)
        else:
            fix = advice(f"replace that file, or take its folder off {fault.via}")
        yield Finding(
            "error",
            f"{name} can't load {fault.library}",
            f"{_subject(fault, case)} gets {fault.path}, but {why}.",
            fix,
            packages=_packages(fault),
        )
