"""The NVIDIA driver, asked from a child process because a sick one can hang its caller."""

import importlib.util
import os
import sys
from typing import Any

from rldoctor.base import probes
from rldoctor.base.system import processes
from rldoctor.matrices import lookup
from rldoctor.model.snapshot import Driver, Gpu

DRIVER_SECONDS = 20.0  # eight cards without persistence mode need more than ten


def pynvml_folder() -> str:
    spec = importlib.util.find_spec("pynvml")
    folder = os.path.dirname(spec.origin or "") if spec else ""
    return os.path.dirname(folder) if spec and spec.submodule_search_locations else folder


def read_driver(timeout: float = DRIVER_SECONDS) -> Driver:
    done = processes.run([sys.executable, "-I", "-S", probes.script("driver"), pynvml_folder()], timeout=timeout)
    facts: dict[str, Any] = {key: value for result in probes.results(done.stdout) for key, value in result.items()}
    silence = "hung" if done.status is None else "crashed"
    facts.setdefault("cuda", silence if "nvml" in facts else "unasked")
    facts.setdefault("nvml", silence)
    offered = [Gpu(**card) for card in facts.pop("cuda_gpus", [])]
    gpus = [Gpu(**card) for card in facts.pop("gpus", [])] or offered
    for gpu in gpus:
        if gpu.sm is None:  # old drivers' NVML does not say
            same = next((card for card in offered if card.name == gpu.name), None) or lookup.card(gpu.name)
            gpu.sm = same.sm if same else None
    return Driver(**facts, gpus=gpus, visible=[card.uuid or card.name for card in offered])
