"""Which copy of each CUDA library a build would load, and what that file really is."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace

from rldoctor.base import probes
from rldoctor.base.system import processes
from rldoctor.base.system.folders import is_within, names_in
from rldoctor.diagnose.collect.native import Natives
from rldoctor.hardware.binary.loader import Found, Process
from rldoctor.hardware.frameworks.base import Linkage
from rldoctor.matrices.lookup import cuda_files, numbers
from rldoctor.model.snapshot import CudaLibrary, LoadFault

_WINDOWS_TOOLKITS = r"NVIDIA GPU Computing Toolkit\CUDA\*\bin"


def preload(linkage: Linkage, natives: Natives, process: Process) -> None:
    """Load the wheels' copies that the framework's own start-up code names, as it would."""
    files = cuda_files(linkage.build.cuda, linkage.build.cudnn) if linkage.build.cuda else {}
    for name in sorted(files, key=lambda name: name != "nvJitLink"):
        copy = natives.own_copy(files[name].linux_file)
        if copy and f"lib{name}.so" in linkage.loader_source:
            process.load(copy, f"{linkage.build.framework}'s start-up code")


def trace_libraries(
    linkage: Linkage, natives: Natives, process: Process, versions: Mapping[str, str]
) -> list[LoadFault]:
    """Fill in the build's libraries, and give the faults of those that are found but would not load."""
    build, windows = linkage.build, natives.interpreter.windows
    caller = natives.image(linkage.caller) if linkage.caller else None
    if not build.cuda or not caller:
        return []
    process.load(caller.path)
    faults = []
    for name, row in cuda_files(build.cuda, build.cudnn).items():
        file = row.windows_file if windows else row.linux_file
        if name in linkage.sonames and not windows:
            file = f"lib{name}.so.{linkage.sonames[name]}"
        if name in linkage.libraries:
            found = process.open(file, caller)
        elif not (found := process.loaded.get(natives.order.key(file))):
            continue  # not used, or reported with the extension modules that link to it
        library = _identify(name, file, found, natives, versions) if found else CudaLibrary(name, file)
        if not found or library.true_name not in (None, file):
            _look_around(library, natives, natives.order.folders([caller]))
        build.libraries.append(library)
        if found and name in linkage.libraries:
            for fault in natives.faults_of(found.path, process):
                faults.append(replace(fault, distribution=build.distribution, module=file, gpu_only=True))
    return list({(fault.kind, fault.library): fault for fault in reversed(faults)}.values())


def _identify(name: str, file: str, found: Found, natives: Natives, versions: Mapping[str, str]) -> CudaLibrary:
    image, owner = natives.image(found.path), natives.owners.get(found.path)
    library = CudaLibrary(name, file, found.path, found.via, owner, image.own_name if image else "")
    beside_python = os.path.dirname(found.path) == natives.interpreter.prefix
    library.stray = not owner and (beside_python or any(is_within(found.path, s) for s in natives.interpreter.site))
    if library.true_name and natives.order.key(library.true_name) == natives.order.key(file):
        library.true_name = file
    if name == "cudnn" and image:
        if not image.mentions("cudnnGetVersion"):
            library.true_name = ""
        elif owner and owner in versions and owner.startswith("nvidia-cudnn") and library.true_name == file:
            library.version = versions[owner]
        else:
            answer = processes.run([sys.executable, "-I", "-S", probes.script("cudnn"), found.path], timeout=15)
            library.version = next((result["version"] for result in probes.results(answer.stdout)), None)
    return library


def _look_around(library: CudaLibrary, natives: Natives, searched: list[str]) -> None:
    """Note other releases within the loader's reach, and the right one outside it."""
    pattern = re.compile(rf"lib{library.library}\.so\.\d+(\.\d)?|{library.library}64_\d+\.dll", re.IGNORECASE)
    others = [os.path.join(folder, name) for folder in searched for name in names_in(folder) if pattern.fullmatch(name)]
    library.other_versions = [path for path in dict.fromkeys(others) if os.path.basename(path) != library.file][:3]
    candidates = [natives.own_copy(library.file), *(os.path.join(each, library.file) for each in _toolkits(natives))]
    images = (natives.image(path) for path in dict.fromkeys(candidates) if path and os.path.isfile(path))
    library.elsewhere = [i.path for i in images if i and (i.own_name or "").lower() == library.file.lower()]


def _toolkits(natives: Natives) -> Iterator[str]:
    """Where CUDA is usually installed."""
    roots = [value for name, value in os.environ.items() if re.fullmatch(r"CUDA_(HOME|PATH\w*)|CUDNN\w*", name)]
    roots += [natives.interpreter.prefix, os.path.join(natives.interpreter.prefix, "Library")]
    roots += sorted(glob.glob("/usr/local/cuda*"), key=lambda root: numbers(root.rpartition("-")[2]), reverse=True)
    yield from (os.path.join(root, folder) for root in roots for folder in ("lib64", "lib", "bin"))
    if programs := os.environ.get("PROGRAMFILES"):
        for pattern in (_WINDOWS_TOOLKITS, r"NVIDIA\CUDNN\*\bin", r"NVIDIA\CUDNN\*\bin\*"):
            yield from glob.glob(os.path.join(glob.escape(programs), pattern))
