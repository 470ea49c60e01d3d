"""The commands that a finding gives, run for real: nvcc compiles a small extension against a CUDA build of torch."""

import os
import shutil
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from support import compile_library, linux_only
from support.environments import Environment, Index

from rldoctor.diagnose.collect.snapshot import take_snapshot
from rldoctor.diagnose.diagnosis import Criteria, judge
from rldoctor.installers.uv import executable, run_uv

pytestmark = [linux_only, pytest.mark.slow]
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
extensions = [CUDAExtension("tinyop", ["tinyop.cu"])]
setup(name="tinyop", version="1.0", ext_modules=extensions, cmdclass={"build_ext": BuildExtension})
"""
SOURCE = """
#include <Python.h>
#include <c10/util/Exception.h>
#include <cublas_v2.h>
__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
void launch(float* x, int n) { TORCH_CHECK(n > 0, "no elements"); twice<<<1, n>>>(x); }
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tinyop"};
PyMODINIT_FUNC PyInit_tinyop() { return PyModule_Create(&module); }
"""
STALE = "void _ZN3c107retiredEv(void); void PyInit_tinyop(void) { _ZN3c107retiredEv(); }"


@pytest.fixture
def stale(env, tmp_path, monkeypatch, gpu, torch):
    """tinyop was compiled for an older torch, on CUDA 11. Its source is on a local index."""
    run_uv(["pip", "install", f"--python={env.python}", f"torch=={torch}"])
    stubs = tmp_path / "stubs"  # not the working folder, which comes first on the path
    compile_library(stubs / "libcudart.so", soname="libcudart.so.11.0")
    links = ["-Wl,--no-as-needed", f"-L{env.site}/torch/lib", f"-L{stubs}", "-lc10", "-lc10_cuda", "-lcudart"]
    index = Index(tmp_path / "index")
    wheel = index.add("tinyop", "1.0", {"tinyop.so": compile_library(stubs / "tinyop.so", STALE, *links)}, ["torch"])
    index.close()
    env.install(wheel)
    source = tmp_path / "tinyop-1.0"
    source.mkdir()
    for name, text in {
        "setup.py": SETUP,
        "tinyop.cu": SOURCE,
        "PKG-INFO": "Metadata-Version: 2.2\nName: tinyop\nVersion: 1.0\n",
    }.items():
        (source / name).write_text(text)
    with tarfile.open(wheel.with_name("tinyop-1.0.tar.gz"), "w:gz") as archive:
        archive.add(source, source.name)
    monkeypatch.setenv("UV_FIND_LINKS", str(wheel.parent))
    gpu(version="580.95.05", cuda="13.0", gpu="NVIDIA A10", sm="8.6")
    return env


@pytest.fixture
def env(tmp_path):
    """torch's build files cannot take a space in the environment's path."""
    return Environment(tmp_path / "env")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.mark.parametrize(
    ("torch", "has_toolkit"),
    [
        pytest.param("2.14.1", True, id="the machine's toolkit", marks=needs("nvcc")),
        pytest.param("2.14.1", False, id="CUDA 13 from wheels"),
        pytest.param("2.6.0", False, id="CUDA 12 from conda-forge", marks=needs("micromamba")),
    ],
)
def test_the_commands_compile_an_extension_that_fits(stale, has_toolkit):
    snapshot = take_snapshot(stale.python, live=False)
    if not has_toolkit:
        snapshot.toolchain = replace(snapshot.toolchain, toolkits=[])
    (finding,) = judge(snapshot, Criteria()).findings
    by_hand = ['conda() { micromamba "$@"; }', *finding.fix.commands[finding.fix.commands.index("# or else:") :]]
    path = os.pathsep.join([str(Path(stale.python).parent), str(Path(executable()).parent), os.environ["PATH"]])
    variables = {**os.environ, "VIRTUAL_ENV": str(stale.folder), "PATH": path}
    done = subprocess.run(
        ["sh", "-exc", "\n".join(by_hand)], env=variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert stale.runs("import torch, tinyop")
    after = take_snapshot(stale.python, live=False)
    assert [(each.distribution, each.kernels) for each in after.extensions] == [("tinyop", ["sm_86"])]
    assert judge(after, Criteria()).findings == []
