"""The newest set of releases in the tables in which the rules find no fault on a machine."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from packaging.requirements import Requirement

from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.forecast import FOUNDATIONS, Forecast, forecast
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.preinstall.vetting import vet_forecast
from rldoctor.hardware import frameworks
from rldoctor.hardware.fit import fit
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.torch import COMPANIONS, companion_releases
from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.conflicts import known_needs
from rldoctor.model.findings import Finding, Location
from rldoctor.model.requirements import allows, normalised, sorted_extras
from rldoctor.model.snapshot import FRAMEWORKS, Build, Snapshot
from rldoctor.readers.specs.model import Pin, pin_of
from rldoctor.registry.rules import Case

COMMAND_LINE = Location("the command line", 1)
_MOST_TRIES = 1500
_MOST_MINORS = 12


def is_obstacle(finding: Finding, machine: Machine) -> bool:
    """Say whether a set with this finding must not be recommended. On Windows, only torch can use a GPU."""
    unavoidable = finding.id == "cpu-only-build" and machine.platform == "win32" and finding.packages[0] != "torch"
    return (finding.severity in ("error", "warning") or finding.costs_gpu) and not unavoidable


class TableSearch:
    """A search that goes depth first and newest first. What a choice depends on is chosen after it."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._python = machine.interpreter(machine.python)
        self._case = Case(Snapshot(self._python, driver=machine.driver))
        self._tries = 0
        self.obstacle = ""
        self.python_is_obstacle = False

    def extend(self, chosen: list[Pin], wanted: list[Pin]) -> list[Pin] | None:
        predicted = forecast(chosen, self._machine, self._machine.python)
        if self._has_fault(predicted):
            return None
        pending = _still_to_choose(chosen, wanted, predicted)
        if not pending:
            return chosen
        specifiers = {pin.name: self._limits(pin, chosen) for pin in pending}
        # Seeing a dead end now spares trying every release of what would be chosen before it.
        for name, specifier in specifiers.items():
            if not self._versions(name, specifier):
                self.obstacle = f"there is no {name}{specifier} for this Python."
                self.python_is_obstacle = True
                return None
        pin = min(pending, key=lambda candidate: FOUNDATIONS.get(candidate.name, -1))
        for option in self.options(pin, specifiers[pin.name]):
            self._tries += 1
            if self._tries > _MOST_TRIES:
                break
            found = self.extend([*chosen, option], wanted)
            if found:
                return found
        return None

    def _limits(self, pin: Pin, chosen: list[Pin]) -> str:
        """Return the pin's specifier with what the chosen releases require of that package, declared or not."""
        needs: list[Requirement] = []
        for release in chosen:
            needs += releases.requirements(release.name, release.version or "", self._python)
        versions = {release.name: release.version or "" for release in chosen}
        for known in known_needs(versions, self._python.markers):
            needs.append(known.requirement)
        limits = [pin.specifier]
        for need in needs:
            if family(normalised(need.name)) == family(pin.name):
                limits.append(str(need.specifier))
        return ",".join(limit for limit in dict.fromkeys(limits) if limit)

    def _has_fault(self, predicted: Forecast) -> bool:
        for finding in vet_forecast(predicted, Criteria()):
            if is_obstacle(finding, self._machine) and not set(finding.packages) & predicted.guessed:
                self.obstacle = finding.cause
                return True
        return False

    def _versions(self, name: str, specifier: str) -> list[str]:
        """List the last release of each minor. Those whose requirements the tables lack are taken only if asked for."""
        rows = releases.candidates(name, specifier, self._python)
        # A later patch of torchvision or torchaudio may be for another CUDA, so the ones that go with a torch stay.
        companions = [row.version for row in rows if name in COMPANIONS and row.version in companion_releases(name)]
        if not specifier and releases.releases(name)[0].requires:
            rows = [row for row in rows if row.requires]
        last_patches = {numbers(row.version)[:2]: row.version for row in reversed(rows)}
        return sorted({*last_patches.values(), *companions}, key=numbers, reverse=True)

    def options(self, pin: Pin, specifier: str) -> Iterator[Pin]:
        """Yield the releases to try, each in the build that suits the machine."""
        versions = self._versions(pin.name, specifier)
        if pin.version and ("+" in pin.version or not releases.release(pin.name, pin.version)):
            yield pin
        elif pin.name == "torch" and self._python.platform != "darwin":
            for version in self._torch_builds(versions, specifier):
                yield replace(pin, specifier=f"=={version}")
        else:
            if pin.name not in COMPANIONS:
                versions = versions[:_MOST_MINORS]
            for version in versions:
                yield from self._builds_of(replace(pin, specifier=f"=={version}"), version)

    def _builds_of(self, pin: Pin, version: str) -> Iterator[Pin]:
        if pin.name not in FRAMEWORKS or not self._case.gpus or any("cuda" in extra for extra in pin.extras):
            yield pin
            return
        framework = frameworks.BY_NAME[pin.name]
        release = Build(pin.name, pin.name, version, "unknown")
        fitting = [build for build in fit(release, self._case) if build.version == version]
        # Where none fits, one that does not is tried, so that the rules say why.
        others = [build for build in framework.published(release, self._case) if build.version == version]
        for build in fitting or others[:1]:
            wanted = pin_of(framework.way_to(build, release, self._case).remedy.require[0], COMMAND_LINE)
            assert wanted
            yield replace(wanted, extras=sorted_extras(wanted.extras, pin.extras))
        if not others:
            yield pin

    def _torch_builds(self, versions: list[str], specifier: str) -> list[str]:
        """List the builds of torch to try. PyPI's come first, since they need no second index."""
        if not self._case.gpus:
            if self._python.windows or self._machine.driver.version:
                return list(versions)
            return [f"{version}+cpu" for version in versions]
        patches = {numbers(version)[:2]: version for version in versions}
        builds = []
        for build in sorted(self._fitting_torches, key=lambda build: "+" in build.version):
            release, plus, variant = build.version.partition("+")
            patch = patches.get(numbers(release)[:2])
            if patch:
                builds.append(patch + plus + variant)
        return [build for build in builds if allows(specifier, build)]

    @cached_property
    def _fitting_torches(self) -> list[Build]:
        return fit(Build("torch", "torch", "", "unknown"), self._case)


def _still_to_choose(chosen: list[Pin], wanted: list[Pin], predicted: Forecast) -> list[Pin]:
    """List the packages in the tables that have no release yet, whether wanted or brought in by a chosen one."""
    taken = {family(pin.name) for pin in chosen}
    named = {family(pin.name) for pin in wanted}
    needed = list(wanted)
    for name in predicted.pins:
        if name in predicted.guessed and family(name) not in named:
            needed.append(Pin(name, location=COMMAND_LINE))
    return [pin for pin in needed if family(pin.name) not in taken and releases.releases(pin.name)]


def for_old_cards(chosen: list[Pin], machine: Machine) -> list[Pin]:
    """Return the limits on cuDNN that the machine's cards need.

    Without torch to pin it, cuDNN would be the newest, which has dropped cards before Turing.
    """
    brings_cudnn = any("cuda12" in pin.extras or "and-cuda" in pin.extras for pin in chosen)
    has_torch = any(pin.name == "torch" for pin in chosen)
    if not brings_cudnn or has_torch:
        return []
    return pins_of(cudnn.limit("12", [gpu.sm for gpu in machine.driver.gpus if gpu.sm]))


def pins_of(lines: Iterable[str]) -> list[Pin]:
    """Read requirements as pins, and leave out any that can't be read."""
    pins = []
    for line in lines:
        pin = pin_of(line, COMMAND_LINE)
        if pin:
            pins.append(pin)
    return pins


def torch_version(pins: list[Pin]) -> str:
    """Return the version that torch is pinned to, with its tag, or "" if there is none."""
    for pin in pins:
        if pin.name == "torch":
            return pin.version or ""
    return ""
