"""The snapshot that a set of pins would give once installed, so that the same rules can judge it."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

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
        packages += tuple(name for each in packages for name in self.brought_by.get(each, ()))
        ranked = sorted((name for name in packages if name in self.pins), key=self.guessed.__contains__)
        return self.pins[ranked[0]].location if ranked else None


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
        """Also gives those that are added on the way."""
        while turns := [turn for turn, queue in self._queues.items() if queue]:
            yield self._queues[min(turns)].popleft()


def applicable(pins: list[Pin], python: Interpreter) -> list[Pin]:
    return [pin for pin in pins if pin.applies(python.markers)]


def forecast(pins: list[Pin], machine: Machine, version: str, *, complete: bool = False) -> Forecast:
    python = machine.interpreter(version)
    result, pins = Forecast(Snapshot(python, driver=machine.driver)), applicable(pins, python)
    limits: dict[str, list[str]] = {}
    for pin in pins:
        limits.setdefault(pin.name, []).append(pin.specifier)
    exact = {pin.name: pin for pin in pins if pin.version}
    pending = _Pending((pin for pin in pins if not pin.constraint), exact)
    for pin in pending:
        if pin.name in result.pins:
            continue
        known = exact[pin.name].version if pin.name in exact else _newest(pin, limits, exact, python)
        result.pins[pin.name] = pin
        if pin.name not in exact:
            result.guessed.add(pin.name)
        needs = releases.requirements(pin.name, known, python) if known else []
        row = releases.release(pin.name, known) if known else None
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
    if pin.url:
        return None
    specifier = ",".join(filter(None, limits.get(pin.name, [])))
    for row in releases.candidates(pin.name, specifier, python):
        needs = releases.requirements(pin.name, row.version, python)
        # A release whose requirements were not read takes those of its minor's last, which comes first.
        suits = all(
            need.specifier.contains(exact[n].version or "", prereleases=True)
            for need in needs
            if (n := normalised(need.name)) in exact
        )
        if suits and (needs or not releases.releases(pin.name)[0].requires):
            return row.version
    return None


def _add_builds(result: Forecast) -> None:
    snapshot = result.snapshot
    packages = Packages.of(snapshot)
    for name, framework in frameworks.BY_NAME.items():
        if (found := packages.find(name)) and found.version:
            pin = result.pins[found.name]
            if snapshot.interpreter.platform == "darwin":
                snapshot.builds.append(Build(name, found.name, found.version, "unknown"))
            else:
                snapshot.builds.append(framework.forecast(found, Order(frozenset(pin.extras), pin.variant), snapshot))
    _add_companions(snapshot, packages)
    if snapshot.interpreter.platform == "linux":
        _share_cudnn(result, packages)


def _add_companions(snapshot: Snapshot, packages: Packages) -> None:
    """A release of torchvision or torchaudio that torch's own index lacks comes from PyPI, built for PyPI's CUDA."""
    torch = next((build for build in snapshot.builds if build.framework == "torch" and build.cuda), None)
    if not torch or snapshot.interpreter.platform != "linux":
        return
    for name in COMPANIONS:
        found = packages.by_name.get(name)
        rows = companion_releases(name).get(found.version, []) if found else []
        cudas = [variant_cuda(row.variant) for row in rows]
        if cudas and cudnn.major(torch.cuda) not in map(cudnn.major, cudas) and "+" in torch.version:
            snapshot.extensions.append(Extension(name, cuda=sorted(set(cudas))))


def _share_cudnn(result: Forecast, packages: Packages) -> None:
    """torch pins its cuDNN exactly. The others load that same wheel, or overwrite it with one for another CUDA."""
    builds = result.snapshot.builds
    torch = next((build for build in builds if build.framework == "torch" and build.cudnn), None)
    others = [build for build in builds if build is not torch and build.cuda and result.pins[build.distribution].extras]
    if not torch or not others:
        return
    for build in [torch, *others]:
        packages.by_name[build.distribution].requires.append(cudnn.wheel(build.cuda))
        result.brought_by.setdefault(cudnn.wheel(build.cuda), []).insert(0, build.distribution)
    pinned = cudnn.wheel(torch.cuda)
    for build in others:
        file, own = cuda_files(build.cuda or "", build.cudnn)["cudnn"].linux_file, cudnn.wheel(build.cuda)
        if own == pinned:
            library = CudaLibrary("cudnn", file, file, via="RUNPATH", owner=pinned, true_name=file, version=torch.cudnn)
            build.libraries.append(library)
        else:
            versions = [torch.cudnn or "", build.cudnn or ""]
            overlap = Overlap([pinned, own], versions, [1, 0], disputed=1, sample=f"cuDNN's {file}", binary=True)
            result.snapshot.overlaps.append(overlap)


def _add_overlaps(result: Forecast) -> None:
    """Stand-ins install the same modules. The CPU build is taken to land last, as it may."""
    members: dict[str, list[Distribution]] = {}
    for each in result.snapshot.distributions:
        if each.name not in BEHIND_THE_NAME:
            members.setdefault(family(each.name), []).append(each)
    for name, rivals in members.items():
        if len(rivals) > 1:
            rivals.sort(key=lambda each: (each.name.endswith("-cpu"), "gpu" not in traits(each.name)))
            on_disk = [0] * (len(rivals) - 1) + [1]
            result.snapshot.overlaps.append(
                Overlap(
                    [r.name for r in rivals], [r.version for r in rivals], on_disk, 1, f"the whole {name} package", True
                )
            )
