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
    """Return the folder from which pynvml is imported, or "" if it is not installed."""
    spec = importlib.util.find_spec("pynvml")
    if not spec:
        return ""
    folder = os.path.dirname(spec.origin or "")
    if spec.submodule_search_locations:  # it is a package, and this is its own folder
        return os.path.dirname(folder)
    return folder


def read_driver(timeout: float = DRIVER_SECONDS) -> Driver:
    done = processes.run([sys.executable, "-I", "-S", probes.script("driver"), pynvml_folder()], timeout=timeout)
    facts: dict[str, Any] = {}
    for result in probes.results(done.stdout):
        facts.update(result)
    silence = "hung" if done.status is None else "crashed"
    facts.setdefault("cuda", silence if "nvml" in facts else "unasked")
    facts.setdefault("nvml", silence)
    offered = [Gpu(**card) for card in facts.pop("cuda_gpus", [])]
    gpus = [Gpu(**card) for card in facts.pop("gpus", [])] or offered
    for gpu in gpus:
        if gpu.sm is None:  # old drivers' NVML does not say
            gpu.sm = _capability(gpu.name, offered)
    return Driver(**facts, gpus=gpus, visible=[card.uuid or card.name for card in offered])


def _capability(name: str, offered: list[Gpu]) -> int | None:
    """Return the compute capability of the card of that name, as CUDA gives it or else as the table does."""
    for card in offered:
        if card.name == name:
            return card.sm
    row = lookup.card(name)
    return row.sm if row else None
