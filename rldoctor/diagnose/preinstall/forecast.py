"""The snapshot that a set of pins would give once installed, so that the same rules can judge it."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from packaging.requirements import Requirement

from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.hardware import frameworks
from rldoctor.hardware.catalogue import variant_cuda
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.base import Order
from rldoctor.hardware.frameworks.tensorflow import BEHIND_THE_NAME
from rldoctor.hardware.frameworks.torch import COMPANIONS, companion_releases
from rldoctor.matrices.lookup import cuda_files, family, traits
from rldoctor.model.findings import Location
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Build, CudaLibrary, Distribution, Extension, Interpreter, Overlap, Snapshot
from rldoctor.readers.specs.model import Pin

# What others depend on, in the order to settle it. torch pins NVIDIA's wheels exactly, so the rest fit around it.
FOUNDATIONS = {
    name: rank
    for rank, name in enumerate(
        ["torchvision", "torch", "tensorflow", "jax", "jaxlib", "gymnasium", "scipy", "protobuf", "numpy"]
    )
}


@dataclass
class Forecast:
    snapshot: Snapshot
    pins: dict[str, Pin] = field(default_factory=dict)  # what brings each distribution in
    guessed: set[str] = field(default_factory=set)  # not pinned, so taken at their newest release
    rivals: list[tuple[Build, Build]] = field(default_factory=list)  # for two CUDA majors, whose cuDNNs share a path
    brought_by: dict[str, list[str]] = field(default_factory=dict)  # the frameworks behind each of NVIDIA's wheels

    def location(self, packages: tuple[str, ...]) -> Location | None:
        """Return the line that brings in one of these packages, preferring one that is pinned."""
        names = list(packages)
        for package in packages:
            names += self.brought_by.get(package, [])
        present = [name for name in names if name in self.pins]
        if not present:
            return None
        best = min(present, key=lambda name: name in self.guessed)
        return self.pins[best].location


class _Pending:
    """Packages that limit others come first: the pinned, then those that nothing in the table depends on."""

    def __init__(self, pins: Iterable[Pin], pinned: Container[str]) -> None:
        self._pinned = pinned
        self._queues: defaultdict[tuple[bool, int], deque[Pin]] = defaultdict(deque)
        for pin in pins:
            self.add(pin)

    def add(self, pin: Pin) -> None:
        self._queues[pin.name not in self._pinned, FOUNDATIONS.get(pin.name, -1)].append(pin)

    def __iter__(self) -> Iterator[Pin]:
        """Yield the pins in turn, with those that are added on the way."""
        while True:
            turns = [turn for turn, queue in self._queues.items() if queue]
            if not turns:
                return
            yield self._queues[min(turns)].popleft()


def applicable(pins: list[Pin], python: Interpreter) -> list[Pin]:
    return [pin for pin in pins if pin.applies(python.markers)]


def forecast(pins: list[Pin], machine: Machine, version: str, *, complete: bool = False) -> Forecast:
    python = machine.interpreter(version)
    result = Forecast(Snapshot(python, driver=machine.driver))
    pins = applicable(pins, python)
    limits: dict[str, list[str]] = {}
    for pin in pins:
        limits.setdefault(pin.name, []).append(pin.specifier)
    exact = {pin.name: pin for pin in pins if pin.version}
    pending = _Pending((pin for pin in pins if not pin.constraint), exact)
    for pin in pending:
        if pin.name in result.pins:
            continue
        result.pins[pin.name] = pin
        if pin.name in exact:
            known = exact[pin.name].version
        else:
            known = _newest(pin, limits, exact, python)
            result.guessed.add(pin.name)
        needs = []
        row = None
        if known:
            needs = releases.requirements(pin.name, known, python)
            row = releases.release(pin.name, known)
        result.snapshot.distributions.append(
            Distribution(
                pin.name,
                known or "",
                requires=list(map(str, needs)),
                requires_python=row.requires_python if row else "",
                assumed=pin.name in result.guessed,
            )
        )
        if complete:  # a lock file names every package itself
            continue
        for need in needs:
            name = normalised(need.name)
            limits.setdefault(name, []).append(str(need.specifier))
            pending.add(Pin(name, location=pin.location, variant=pin.variant if name == "torch" else None))
    _add_builds(result)
    _add_overlaps(result)
    return result


def _newest(pin: Pin, limits: dict[str, list[str]], exact: dict[str, Pin], python: Interpreter) -> str | None:
    """Return the newest release that is within the limits and suits the exact pins."""
    if pin.url:
        return None
    specifier = ",".join(limit for limit in limits.get(pin.name, []) if limit)
    for row in releases.candidates(pin.name, specifier, python):
        needs = releases.requirements(pin.name, row.version, python)
        # A release whose requirements were not read takes those of its minor's last, which comes first.
        if _suits_exact_pins(needs, exact) and (needs or not releases.releases(pin.name)[0].requires):
            return row.version
    return None


def _suits_exact_pins(needs: list[Requirement], exact: dict[str, Pin]) -> bool:
    for need in needs:
        pin = exact.get(normalised(need.name))
        if pin and not need.specifier.contains(pin.version or "", prereleases=True):
            return False
    return True


def _add_builds(result: Forecast) -> None:
    snapshot = result.snapshot
    packages = Packages.of(snapshot)
    for name, framework in frameworks.BY_NAME.items():
        found = packages.find(name)
        if not found or not found.version:
            continue
        pin = result.pins[found.name]
        if snapshot.interpreter.platform == "darwin":
            snapshot.builds.append(Build(name, found.name, found.version, "unknown"))
        else:
            snapshot.builds.append(framework.forecast(found, Order(frozenset(pin.extras), pin.variant), snapshot))
    _add_companions(snapshot, packages)
    if snapshot.interpreter.platform == "linux":
        _share_cudnn(result, packages)


def _add_companions(snapshot: Snapshot, packages: Packages) -> None:
    """Add the releases of torchvision and torchaudio that torch's own index lacks.

    They come from PyPI, built for PyPI's CUDA.
    """
    torch = snapshot.build_of("torch")
    if not torch or not torch.cuda or snapshot.interpreter.platform != "linux":
        return
    for name in COMPANIONS:
        found = packages.by_name.get(name)
        if not found:
            continue
        rows = companion_releases(name).get(found.version, [])
        cudas = [variant_cuda(row.variant) for row in rows]
        if cudas and cudnn.major(torch.cuda) not in map(cudnn.major, cudas) and "+" in torch.version:
            snapshot.extensions.append(Extension(name, cuda=sorted(set(cudas))))


def _share_cudnn(result: Forecast, packages: Packages) -> None:
    """Record which cuDNN each framework gets.

    torch pins its cuDNN exactly. The others load that same wheel, or overwrite it with one for another CUDA.
    """
    builds = result.snapshot.builds
    torch = result.snapshot.build_of("torch")
    others = [build for build in builds if build is not torch and build.cuda and result.pins[build.distribution].extras]
    if not torch or not torch.cudnn or not others:
        return
    for build in [torch, *others]:
        packages.by_name[build.distribution].requires.append(cudnn.wheel(build.cuda))
        result.brought_by.setdefault(cudnn.wheel(build.cuda), []).insert(0, build.distribution)
    pinned = cudnn.wheel(torch.cuda)
    for build in others:
        file = cuda_files(build.cuda or "", build.cudnn)["cudnn"].linux_file
        own = cudnn.wheel(build.cuda)
        if own == pinned:
            library = CudaLibrary("cudnn", file, file, via="RUNPATH", owner=pinned, true_name=file, version=torch.cudnn)
            build.libraries.append(library)
        else:
            versions = [torch.cudnn or "", build.cudnn or ""]
            overlap = Overlap([pinned, own], versions, [1, 0], disputed=1, sample=f"cuDNN's {file}", binary=True)
            result.snapshot.overlaps.append(overlap)


def _add_overlaps(result: Forecast) -> None:
    """Add an overlap for stand-ins, which install the same modules. The CPU build is taken to land last, as it may."""
    members: dict[str, list[Distribution]] = {}
    for distribution in result.snapshot.distributions:
        if distribution.name not in BEHIND_THE_NAME:
            members.setdefault(family(distribution.name), []).append(distribution)
    for name, rivals in members.items():
        if len(rivals) > 1:
            rivals.sort(key=lambda rival: (rival.name.endswith("-cpu"), "gpu" not in traits(rival.name)))
            names = [rival.name for rival in rivals]
            versions = [rival.version for rival in rivals]
            on_disk = [0] * (len(rivals) - 1) + [1]
            overlap = Overlap(names, versions, on_disk, disputed=1, sample=f"the whole {name} package", binary=True)
            result.snapshot.overlaps.append(overlap)
