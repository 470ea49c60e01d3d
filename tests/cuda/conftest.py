"""The CUDA path, on the null device. The files in `programs` run there, under a Python with a CUDA build of torch."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import ROOT, nullcuda


@pytest.fixture
def on_device(cuda_torch, null_device):
    """Call it to run one of the programs. It gives the JSON that the program printed last."""

    def run(program, *arguments, mode=nullcuda.WITH_VALUES):
        variables = {**os.environ, **null_device, **mode}
        variables["PYTHONPATH"] += f"{os.pathsep}{ROOT}"
        command = [cuda_torch.python, Path(__file__).parent / "programs" / program, *map(json.dumps, arguments)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run
