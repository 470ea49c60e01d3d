"""What this machine has for compiling a torch extension. It is read only when something has to be compiled."""

import glob
import os
import re
import shutil
from collections.abc import Iterable

from rldoctor.base.system import processes
from rldoctor.base.text.reading import peek
from rldoctor.model.snapshot import CUDA_HEADERS, CudaToolkit, Interpreter, Toolchain

_SECONDS = 15


def read_toolchain(interpreter: Interpreter) -> Toolchain:
    import psutil

    compiler = shutil.which(os.environ.get("CXX", "c++"))
    container_limit = peek("/sys/fs/cgroup/memory.max").strip()
    free_memory = psutil.virtual_memory().available
    if container_limit.isdigit():
        free_memory = min(free_memory, int(container_limit))
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return Toolchain(
        toolkits=_toolkits(interpreter),
        compiler=compiler,
        gcc=_gcc_release(compiler) if compiler else None,
        python_headers=bool(_matches(interpreter.base_prefix, f"include/python{interpreter.minor}*/Python.h")),
        wheel_headers=_headers(_matches(interpreter.site[0], "nvidia/*/include")),
        free_memory=free_memory,
        cores=cores,
    )


def _toolkits(interpreter: Interpreter) -> list[CudaToolkit]:
    """Return each CUDA toolkit once, under the first of the paths that lead to it."""
    in_use = _home_that_torch_takes()
    beside_python = [*_matches(interpreter.site[0], "nvidia/cu[0-9]*"), os.path.join(interpreter.prefix, "cuda")]
    homes = [in_use, *beside_python, interpreter.prefix, *sorted(glob.glob("/usr/local/cuda*")), "/opt/cuda"]
    distinct: dict[str, str] = {}
    for home in homes:
        distinct.setdefault(os.path.realpath(home), home)
    toolkits = []
    for home in distinct.values():
        toolkit = _toolkit(home, in_use=home == in_use)
        if toolkit:
            toolkits.append(toolkit)
    return toolkits


def _home_that_torch_takes() -> str:
    nvcc = shutil.which("nvcc")
    usual = os.path.dirname(os.path.dirname(nvcc)) if nvcc else "/usr/local/cuda"
    return os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or usual


def _toolkit(home: str, *, in_use: bool) -> CudaToolkit | None:
    nvcc = os.path.join(home, "bin", "nvcc")
    release = re.search(r"release (\d+\.\d+)", _output(nvcc, "--version"))
    if not release:
        return None
    folders = [os.path.join(home, "include"), *_matches(home, "targets/*/include")]
    return CudaToolkit(
        home=home,
        cuda=release[1],
        in_use=in_use,
        cards=sorted(map(int, re.findall(r"compute_(\d+)", _output(nvcc, "--list-gpu-arch")))),
        newest_gcc=_newest_gcc(folders),
        headers=_headers(folders),
        links_runtime=bool(_matches(home, "lib*/libcudart.so") or _matches(home, "lib/*/libcudart.so")),
    )


def _newest_gcc(include_folders: list[str]) -> int | None:
    """Return the newest major release of gcc that a toolkit's headers accept."""
    for folder in include_folders:
        limit = re.search(r"#if __GNUC__ > (\d+)", peek(os.path.join(folder, "crt", "host_config.h")))
        if limit:
            return int(limit[1])
    return None


def _gcc_release(compiler: str) -> int | None:
    found = re.search(r"gcc version (\d+)", _output(compiler, "-v"))
    return int(found[1]) if found else None


def _headers(folders: Iterable[str]) -> dict[str, str]:
    """Map each of CUDA's headers to the first of these folders that has it."""
    headers = {}
    for folder in reversed(list(folders)):
        for name in CUDA_HEADERS:
            if os.path.isfile(os.path.join(folder, name)):
                headers[name] = folder
    return headers


def _matches(folder: str, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))


def _output(program: str, flag: str) -> str:
    if not os.access(program, os.X_OK):
        return ""
    done = processes.run([program, flag], timeout=_SECONDS, env={**os.environ, "LC_ALL": "C"})
    return done.stdout + done.stderr if done.ok else ""
