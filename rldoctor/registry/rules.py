"""How a rule is declared, and what it is given."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Flag, IntEnum, auto
from functools import cache, cached_property

from rldoctor.model.findings import Finding, Severity
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Build, Gpu, Probe, Snapshot
from rldoctor.registry.order import RULE_ORDER
from rldoctor.registry.plugins import load_plugins


class DuplicateIdError(Exception):
    def __init__(self, id: str) -> None:
        super().__init__(f"the finding id {id!r} is declared twice")


class Layer(IntEnum):
    """A fault in an earlier layer can cause faults in later ones, and is reported first."""

    INTERPRETER = auto()
    DRIVER = auto()
    FILES = auto()
    BINARY_INTERFACE = auto()
    CUDA = auto()
    LOADER = auto()
    VERSIONS = auto()
    REQUIREMENTS = auto()
    RL = auto()
    RUN = auto()


class Role(Flag):
    ALONE = 0
    CAUSE = auto()  # later symptoms in the same packages are folded under it
    SYMPTOM = auto()  # is folded under an earlier cause, where there is one
    GPU_ONLY = auto()  # as a cause, it explains nothing but the loss of the GPU
    EITHER = CAUSE | SYMPTOM


class Case:
    """A snapshot, with the views of it that rules share."""

    def __init__(self, snapshot: Snapshot, *, require_gpu: bool = False) -> None:
        self.snapshot = snapshot
        self.require_gpu = require_gpu
        self.python = snapshot.interpreter
        self.host = snapshot.host
        self.driver = snapshot.driver
        self.packages = Packages.of(snapshot)
        self.described = self.python.kind == "described"

    @cached_property
    def gpus(self) -> list[Gpu]:
        """The cards that a framework would be offered or, if none is, those that it could be."""
        visible = [gpu for gpu in self.driver.gpus if gpu.uuid in self.driver.visible]
        return visible or self.driver.gpus

    @property
    def capabilities(self) -> list[int]:
        return sorted({gpu.sm for gpu in self.gpus if gpu.sm})

    @property
    def cuda_builds(self) -> list[Build]:
        """The builds for CUDA, or none without a GPU: they then run on the CPU, and their CUDA does not matter."""
        if not self.gpus:
            return []
        return [build for build in self.snapshot.builds if build.accelerator == "cuda"]

    def probe(self, distribution: str) -> Probe | None:
        for probe in self.snapshot.probes:
            if probe.distribution == distribution:
                return probe
        return None

    def imports(self, distribution: str) -> bool:
        """Return whether the distribution was seen to import and work."""
        probe = self.probe(distribution)
        return probe is not None and probe.outcome == "ok"

    def gpu_loss(self, build: Build | None = None, *, breaks: bool = False) -> Severity:
        """Return how grave it is to lose the GPU.

        It matters less in a framework that no installed RL library trains with.
        """
        if build and self.packages.trainers and build.framework not in self.packages.trainers:
            return "warning" if breaks else "info"
        return "error" if breaks or self.require_gpu else "warning"

    def named(self, distribution: str) -> str:
        """Return the distribution's name, with its version if it is installed."""
        return str(self.packages.by_name.get(distribution, distribution))


Check = Callable[[Case], Iterable[Finding]]


@dataclass(frozen=True)
class Rule:
    id: str
    layer: Layer
    role: Role
    check: Check

    @property
    def documentation(self) -> str:
        return inspect.cleandoc(self.check.__doc__ or "")


_rules: dict[str, Rule] = {}


def rule(id: str, layer: Layer, role: Role = Role.ALONE) -> Callable[[Check], Check]:
    """Declare a rule. Its docstring is what `rldoctor explain ID` and the manual say."""

    def register(check: Check) -> Check:
        if id in _rules:
            raise DuplicateIdError(id)
        _rules[id] = Rule(id, layer, role, check)
        return check

    return register


@cache
def all_rules() -> dict[str, Rule]:
    """Return our own rules and those of plug-ins, in the order in which they run."""
    package = importlib.import_module("rldoctor.diagnose.rules")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    load_plugins()
    place = {id: index for index, id in enumerate(RULE_ORDER)}

    def running_order(declared: Rule) -> tuple[Layer, int, str]:
        return declared.layer, place.get(declared.id, len(place)), declared.id

    return {declared.id: declared for declared in sorted(_rules.values(), key=running_order)}
