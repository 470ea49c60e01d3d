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

    in_use = _home_that_torch_takes()
    beside_python = [*_matches(interpreter.site[0], "nvidia/cu[0-9]*"), os.path.join(interpreter.prefix, "cuda")]
    homes = [in_use, *beside_python, interpreter.prefix, *sorted(glob.glob("/usr/local/cuda*")), "/opt/cuda"]
    distinct = {os.path.realpath(home): home for home in reversed(homes)}
    toolkits = (_toolkit(home, in_use=home == in_use) for home in dict.fromkeys(homes) if home in distinct.values())
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    container_limit = peek("/sys/fs/cgroup/memory.max").strip()
    free = psutil.virtual_memory().available
    return Toolchain(
        toolkits=[each for each in toolkits if each],
        compiler=compiler,
        gcc=_gcc_release(compiler) if compiler else None,
        python_headers=bool(_matches(interpreter.base_prefix, f"include/python{interpreter.minor}*/Python.h")),
        wheel_headers=_headers(_matches(interpreter.site[0], "nvidia/*/include")),
        free_memory=min(free, int(container_limit)) if container_limit.isdigit() else free,
        cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
    )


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
    limits = (re.search(r"#if __GNUC__ > (\d+)", peek(os.path.join(each, "crt", "host_config.h"))) for each in folders)
    return CudaToolkit(
        home=home,
        cuda=release[1],
        in_use=in_use,
        cards=sorted(map(int, re.findall(r"compute_(\d+)", _output(nvcc, "--list-gpu-arch")))),
        newest_gcc=next((int(found[1]) for found in limits if found), None),
        headers=_headers(folders),
        links_runtime=bool(_matches(home, "lib*/libcudart.so") or _matches(home, "lib/*/libcudart.so")),
    )


def _gcc_release(compiler: str) -> int | None:
    found = re.search(r"gcc version (\d+)", _output(compiler, "-v"))
    return int(found[1]) if found else None


def _headers(folders: Iterable[str]) -> dict[str, str]:
    return {
        name: folder
        for folder in reversed(list(folders))
        for name in CUDA_HEADERS
        if os.path.isfile(os.path.join(folder, name))
    }


def _matches(folder: str, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))


def _output(program: str, flag: str) -> str:
    if not os.access(program, os.X_OK):
        return ""
    done = processes.run([program, flag], timeout=_SECONDS, env={**os.environ, "LC_ALL": "C"})
    return done.stdout + done.stderr if done.ok else ""
