"""The newest set of releases on the index in which the rules find no fault on a machine.

uv resolves, the rules judge the result, and each fault becomes one more limit for uv's next try.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from rldoctor.base.system.debug import debug
from rldoctor.diagnose.diagnosis import Criteria, judge
from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.forecast import FOUNDATIONS, Forecast
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.preinstall.prediction import predict
from rldoctor.diagnose.preinstall.resolution import Resolution, SpecResolver
from rldoctor.diagnose.preinstall.vetting import vet_forecast
from rldoctor.hardware.frameworks.torch import COMPANIONS, has_torchs_tag
from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.findings import Finding
from rldoctor.model.requirements import public
from rldoctor.model.snapshot import FRAMEWORKS, Interpreter
from rldoctor.readers.specs.model import Pin, Spec
from rldoctor.workflows.recommend.table_search import COMMAND_LINE, TableSearch, is_obstacle, pins_of, torch_version

_MOST_RESOLVES = 30


@dataclass(frozen=True)
class Attempt:
    wanted: tuple[Pin, ...]
    limits: tuple[Pin, ...] = ()

    def limited(self, *limits: Pin) -> "Attempt":
        constraints = [replace(pin, constraint=True) for pin in limits]
        return replace(self, limits=(*self.limits, *constraints))


class IndexSearch:
    def __init__(self, machine: Machine, resolver: SpecResolver) -> None:
        self._machine = machine
        self._resolver = resolver
        self._tables = TableSearch(machine)
        self._python = machine.interpreter(machine.python)
        self._only_wheels: tuple[str, ...] = ()
        self.obstacle: Finding | None = None  # the first thing that stood in the way

    def find(self, wanted: list[Pin]) -> list[Pin] | None:
        """Return pins for what was named, the stack under it, and whatever had to be held back."""
        self.obstacle = None
        self._only_wheels = ()
        pending = [Attempt(tuple(wanted))]
        tried: set[Attempt] = set()
        while pending and len(tried) < _MOST_RESOLVES:
            attempt = pending.pop()
            if attempt in tried:
                continue
            tried.add(attempt)
            resolution = self._resolve(attempt)
            if resolution.failure and resolution.failure.id == "index-unreachable":
                self.obstacle = resolution.failure
                return None
            if resolution.failure:
                self.obstacle = self.obstacle or resolution.failure
                continue
            builds = [self._best_build(pin) for pin in resolution.pins]
            pins = _with_torchs_tag(builds, self._python)
            # NVIDIA's wheels that an extra asks for must be resolved too.
            extras = [pin for pin, plain in zip(pins, resolution.pins, strict=True) if pin.extras != plain.extras]
            if extras:
                pending += self._with_extras(attempt, extras)
                continue
            predicted = predict(Spec(pins, complete=True), self._machine, self._machine.python)
            fault = self._fault(predicted) or self._needs_another_index(pins, attempt)
            if fault is None:
                return self._worth_pinning(pins, attempt)
            debug(f"not recommended: {fault.cause}")
            self.obstacle = self.obstacle or fault
            pending += reversed(list(self._ways_around(fault, predicted, attempt)))
        return None

    def _resolve(self, attempt: Attempt) -> Resolution:
        """Resolve an attempt. PyPI's build of torch stands in for the others, which differ only in NVIDIA's wheels."""
        pins = list(map(_from_pypi, attempt.wanted))
        spec = Spec([*pins, *map(_from_pypi, attempt.limits)])
        resolution = self._resolver.resolve(spec, only_wheels=self._only_wheels)
        if not resolution.failure and not attempt.limits:
            # A limit must not send uv back to a release from before the package had wheels.
            built = {release.partition(" ")[0] for release in resolution.from_source}
            self._only_wheels = tuple(pin.name for pin in pins if pin.name not in built)
        tagged = {pin.name: pin for pin in attempt.wanted if "+" in pin.specifier}
        return replace(resolution, pins=[tagged.get(pin.name, pin) for pin in resolution.pins])

    def _best_build(self, pin: Pin) -> Pin:
        if pin.name not in FRAMEWORKS:
            return pin
        for option in self._tables.options(pin, pin.specifier):
            if option.name == pin.name:
                return option
        return pin

    def _with_extras(self, attempt: Attempt, builds: list[Pin]) -> list[Attempt]:
        asked = {pin.name: pin for pin in attempt.wanted}
        for build in builds:
            pin = asked.get(build.name, Pin(build.name, location=COMMAND_LINE))
            asked[build.name] = replace(pin, extras=build.extras)
        # An older release may lack the extra, so the one in hand is the floor of this try, and not of the next.
        floors = [replace(build, extras=()) for build in builds]
        ceilings = [_before(build.name, build.version or "") for build in builds]
        with_extras = replace(attempt, wanted=tuple(asked.values()))
        return [attempt.limited(*ceilings), with_extras.limited(*floors)]

    def _fault(self, predicted: Forecast) -> Finding | None:
        for finding in vet_forecast(predicted, Criteria()):
            if is_obstacle(finding, self._machine):
                return finding
        return None

    def _needs_another_index(self, pins: list[Pin], attempt: Attempt) -> Finding | None:
        """Object to a CUDA build of torch from outside PyPI, unless torch's release is already limited.

        A wheel that is compiled against torch is made for PyPI's build, so that build is sought first.
        """
        is_settled = any(pin.name == "torch" and pin.specifier for pin in (*attempt.wanted, *attempt.limits))
        if is_settled:
            return None
        for pin in pins:
            if pin.name == "torch" and "+cu" in pin.specifier:
                cause = f"PyPI's build of torch {pin.version} does not suit this driver and card."
                return Finding("error", "PyPI's torch does not fit", cause, packages=("torch",))
        return None

    def _ways_around(self, fault: Finding, predicted: Forecast, attempt: Attempt) -> Iterator[Attempt]:
        """Yield the next tries, likeliest first."""
        versions = {dist.name: dist.version for dist in predicted.snapshot.distributions}
        blamed: list[str] = []
        for package in fault.packages:
            blamed += predicted.brought_by.get(package, [package])
        if "torch" in blamed and all(pin.name != "torch" for pin in attempt.limits):
            for limit in self._fitting_torches():
                yield attempt.limited(limit)
        for finding in judge(predicted.snapshot, Criteria()).findings:
            if not finding.fix or (finding.id, finding.packages) != (fault.id, fault.packages):
                continue
            for remedy in finding.fix.remedies:
                limits = pins_of(remedy.require)
                if limits and not any(pin.extras or family(pin.name) in FRAMEWORKS for pin in limits):
                    yield attempt.limited(*limits)
        for name in reversed(blamed):
            if versions.get(name):
                yield attempt.limited(_before(name, versions[name]))

    def _fitting_torches(self) -> Iterator[Pin]:
        """Yield a limit to the releases whose PyPI build fits, and then one to those with any build that does."""
        torch = Pin("torch", location=COMMAND_LINE)
        builds = [pin.version or "" for pin in self._tables.options(torch, "")]
        from_pypi = [version for version in builds if "+" not in version]
        every_minor = {numbers(row.version)[:2] for row in releases.releases("torch")}
        for versions in (from_pypi, builds):
            fitting = {numbers(version)[:2] for version in versions}
            if not fitting:
                continue
            major, minor = max(fitting)
            clauses = [f"<{major}.{minor + 1}"]
            for excluded in sorted(every_minor - fitting):
                clauses.append("!={}.{}.*".format(*excluded))
            yield replace(torch, specifier=",".join(clauses))

    def _worth_pinning(self, pins: list[Pin], attempt: Attempt) -> list[Pin]:
        order = [pin.name for pin in attempt.wanted]
        order += FOUNDATIONS
        order += [pin.name for pin in attempt.limits]
        order += [pin.name for pin in pins if "+" in pin.specifier]
        by_name = {pin.name: pin for pin in pins}
        return [by_name[name] for name in dict.fromkeys(order) if name in by_name]


def _with_torchs_tag(pins: list[Pin], python: Interpreter) -> list[Pin]:
    """Give torchvision and torchaudio torch's tag: a torch from one of PyTorch's indexes needs them from there too."""
    release, _, tag = torch_version(pins).partition("+")
    tagged = []
    for pin in pins:
        if tag and pin.name in COMPANIONS and pin.version and has_torchs_tag(pin.name, pin.version, release, python):
            tagged.append(replace(pin, specifier=f"{public(pin.specifier)}+{tag}"))
        else:
            tagged.append(pin)
    return tagged


def _from_pypi(pin: Pin) -> Pin:
    return replace(pin, specifier=public(pin.specifier), variant=None, index=None)


def _before(name: str, version: str) -> Pin:
    """Return a limit to the minor releases before this one."""
    return Pin(name, "<" + ".".join(map(str, numbers(version)[:2])), location=COMMAND_LINE)
