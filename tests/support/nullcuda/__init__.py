"""A null CUDA device, on which a real CUDA build of torch runs with no GPU. README.md says what it can show."""

import os
import re
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
TORCH = "torch==2.14.1"
ATARI = ("ale-py==0.12.1", "gymnasium==1.4.0", "safetensors")
NAME = "Null CUDA device"
WITH_VALUES = {"NULLCUDA_VALUES": "1", "NULLCUDA_LAZY": "1"}
COUNTING_ONLY = {"NULLCUDA_ZEROS": "1"}

_TORCH_LIBRARIES = ("libtorch_cuda.so", "libc10_cuda.so", "libtorch_python.so", "libcaffe2_nvrtc.so")
_CUDA_CALL = re.compile(r" U (cu(?:da|blas|dnn)?[A-Z]\w*)")
_STAYS_REAL = re.compile(r"cuFile|cu(dnn|blas).*(Version|ErrorString|Property)$")


def build(python, out):
    """Compile the device for that Python's torch, and give the variables under which a command runs on it."""
    finding_torch = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
    torch = Path(subprocess.check_output([python, "-c", finding_torch], text=True).strip()).parent
    headers = torch.parent / "nvidia/cu13/include"
    if not headers.is_dir():
        raise FileNotFoundError(f"{python} has no build of torch for CUDA 13 from PyPI")
    out.mkdir(parents=True, exist_ok=True)
    library, missing = out / "libcuda.so.1", out / "missing.c"
    missing.write_text(_missing_calls(torch))
    flags = ["-std=gnu11", "-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic-functions"]
    sources = [HERE / "runtime.c", HERE / "libraries.c", missing]
    subprocess.run(["gcc", *flags, "-I", HERE, "-isystem", headers, *sources, "-o", library, "-ldl"], check=True)
    return {"LD_PRELOAD": str(library), "LD_LIBRARY_PATH": str(out), "PYTHONPATH": os.fspath(HERE / "python")}


def _missing_calls(torch):
    """Give C in which every call that torch can make says that it is not simulated, unless we define it elsewhere."""
    libraries = [torch / "lib" / name for name in _TORCH_LIBRARIES]
    symbols = subprocess.check_output(["nm", "-D", "--undefined-only", *libraries], text=True)
    lines = ['#include "null.h"']
    for name in sorted(set(_CUDA_CALL.findall(symbols))):
        if not _STAYS_REAL.match(name):
            lines.append(f"__attribute__((weak)) int {name}() {{ return null_missing(__func__); }}")
    return "\n".join(lines)
