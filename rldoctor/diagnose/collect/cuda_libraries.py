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
from rldoctor.model.snapshot import CudaLibrary, Interpreter, LoadFault

_WINDOWS_TOOLKITS = r"NVIDIA GPU Computing Toolkit\CUDA\*\bin"


def preload(linkage: Linkage, natives: Natives, process: Process) -> None:
    """Load the wheels' copies that the framework's own start-up code names, as it would."""
    if not linkage.build.cuda:
        return
    files = cuda_files(linkage.build.cuda, linkage.build.cudnn)
    for name in sorted(files, key=lambda name: name != "nvJitLink"):
        copy = natives.own_copy(files[name].linux_file)
        if copy and f"lib{name}.so" in linkage.loader_source:
            process.load(copy, f"{linkage.build.framework}'s start-up code")


def trace_libraries(
    linkage: Linkage, natives: Natives, process: Process, versions: Mapping[str, str]
) -> list[LoadFault]:
    """Fill in the build's libraries, and give the faults of those that are found but would not load."""
    build = linkage.build
    caller = natives.image(linkage.caller) if linkage.caller else None
    if not build.cuda or not caller:
        return []
    process.load(caller.path)
    faults = []
    for name, row in cuda_files(build.cuda, build.cudnn).items():
        if natives.interpreter.windows:
            file = row.windows_file
        elif name in linkage.sonames:
            file = f"lib{name}.so.{linkage.sonames[name]}"
        else:
            file = row.linux_file
        if name in linkage.libraries:
            found = process.open(file, caller)
        else:
            found = process.loaded.get(natives.order.key(file))
            if not found:
                continue  # not used, or reported with the extension modules that link to it
        if found:
            library = _identify(name, file, found, natives, versions)
        else:
            library = CudaLibrary(name, file)
        if not found or library.true_name not in (None, file):
            _look_around(library, natives, natives.order.folders([caller]))
        build.libraries.append(library)
        if found and name in linkage.libraries:
            for fault in natives.faults_of(found.path, process):
                faults.append(replace(fault, distribution=build.distribution, module=file, gpu_only=True))
    first_of_each_kind = {(fault.kind, fault.library): fault for fault in reversed(faults)}
    return list(first_of_each_kind.values())


def _identify(name: str, file: str, found: Found, natives: Natives, versions: Mapping[str, str]) -> CudaLibrary:
    image = natives.image(found.path)
    owner = natives.owners.get(found.path)
    library = CudaLibrary(name, file, found.path, found.via, owner, image.own_name if image else "")
    library.stray = not owner and _is_in_environment(found.path, natives.interpreter)
    if library.true_name and natives.order.key(library.true_name) == natives.order.key(file):
        library.true_name = file
    if name == "cudnn" and image:
        if not image.mentions("cudnnGetVersion"):
            library.true_name = ""
        elif owner and owner in versions and owner.startswith("nvidia-cudnn") and library.true_name == file:
            library.version = versions[owner]
        else:
            library.version = _ask_cudnn_version(found.path)
    return library


def _is_in_environment(path: str, interpreter: Interpreter) -> bool:
    beside_python = os.path.dirname(path) == interpreter.prefix
    return beside_python or any(is_within(path, site) for site in interpreter.site)


def _ask_cudnn_version(path: str) -> str | None:
    """Load the library in a child, and return the version that it reports."""
    answer = processes.run([sys.executable, "-I", "-S", probes.script("cudnn"), path], timeout=15)
    for result in probes.results(answer.stdout):
        version: str | None = result["version"]
        return version
    return None


def _look_around(library: CudaLibrary, natives: Natives, searched: list[str]) -> None:
    """Note other releases within the loader's reach, and the right one outside it."""
    library.other_versions = _other_releases(library, searched)[:3]
    library.elsewhere = _copies_elsewhere(library.file, natives)


def _other_releases(library: CudaLibrary, folders: list[str]) -> list[str]:
    pattern = re.compile(rf"lib{library.library}\.so\.\d+(\.\d)?|{library.library}64_\d+\.dll", re.IGNORECASE)
    paths = []
    for folder in folders:
        for name in names_in(folder):
            if pattern.fullmatch(name) and name != library.file:
                paths.append(os.path.join(folder, name))
    return list(dict.fromkeys(paths))


def _copies_elsewhere(file: str, natives: Natives) -> list[str]:
    """Return the files of that name, in the environment or a toolkit, that really are that library."""
    candidates = [natives.own_copy(file)]
    for folder in _toolkits(natives):
        candidates.append(os.path.join(folder, file))
    copies = []
    for path in dict.fromkeys(candidates):
        if not path or not os.path.isfile(path):
            continue
        image = natives.image(path)
        if image and (image.own_name or "").lower() == file.lower():
            copies.append(image.path)
    return copies


def _toolkits(natives: Natives) -> Iterator[str]:
    """Yield the folders where CUDA is usually installed."""
    roots = [value for name, value in os.environ.items() if re.fullmatch(r"CUDA_(HOME|PATH\w*)|CUDNN\w*", name)]
    roots += [natives.interpreter.prefix, os.path.join(natives.interpreter.prefix, "Library")]
    roots += sorted(glob.glob("/usr/local/cuda*"), key=lambda root: numbers(root.rpartition("-")[2]), reverse=True)
    for root in roots:
        for folder in ("lib64", "lib", "bin"):
            yield os.path.join(root, folder)
    if programs := os.environ.get("PROGRAMFILES"):
        for pattern in (_WINDOWS_TOOLKITS, r"NVIDIA\CUDNN\*\bin", r"NVIDIA\CUDNN\*\bin\*"):
            yield from glob.glob(os.path.join(glob.escape(programs), pattern))
