"""The newest set of releases in the tables in which the rules find no fault on a machine."""

from collections.abc import Iterator
from dataclasses import replace

from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.forecast import FOUNDATIONS, Forecast, forecast
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.preinstall.vetting import vet_forecast
from rldoctor.diagnose.rules.replacements import LAST_CUDNN_FOR_PASCAL
from rldoctor.hardware.catalogue import fitting_jax, fitting_torch, tensorflow_row
from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.conflicts import known_needs
from rldoctor.model.findings import Finding, Location
from rldoctor.model.requirements import allows, normalised
from rldoctor.readers.specs.model import Pin

COMMAND_LINE = Location("the command line", 1)
_MOST_TRIES, _MOST_MINORS = 1500, 12


def is_obstacle(finding: Finding, machine: Machine) -> bool:
    """Whether a set with this finding must not be recommended. On Windows, only torch can use a GPU."""
    unavoidable = finding.id == "cpu-only-build" and machine.platform == "win32" and finding.packages[0] != "torch"
    return (finding.severity in ("error", "warning") or finding.costs_gpu) and not unavoidable


class TableSearch:
    """Depth first and newest first. What a choice depends on is chosen after it."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._python = machine, machine.interpreter(machine.python)
        self._cards = [gpu.sm for gpu in machine.driver.gpus if gpu.sm]
        self._tries, self.obstacle = 0, ""
        self.python_is_obstacle = False

    def extend(self, chosen: list[Pin], wanted: list[Pin]) -> list[Pin] | None:
        predicted = forecast(chosen, self._machine, self._machine.python)
        if self._has_fault(predicted):
            return None
        taken = {family(pin.name) for pin in chosen}
        named = {family(pin.name) for pin in wanted}
        brought = [name for name in predicted.pins if name in predicted.guessed and family(name) not in named]
        pending = [*wanted, *(Pin(name, "", COMMAND_LINE) for name in brought)]
        pending = [pin for pin in pending if family(pin.name) not in taken and releases.releases(pin.name)]
        if not pending:
            return chosen
        specifiers = {pin.name: self._limits(pin, chosen) for pin in pending}
        # Seeing a dead end now spares trying every release of what would be chosen before it.
        for name, specifier in specifiers.items():
            if not self._versions(name, specifier):
                self.obstacle = f"there is no {name}{specifier} for this Python."
                self.python_is_obstacle = True
                return None
        pin = min(pending, key=lambda each: FOUNDATIONS.get(each.name, -1))
        for option in self.options(pin, specifiers[pin.name]):
            self._tries += 1
            if self._tries > _MOST_TRIES:
                break
            if found := self.extend([*chosen, option], wanted):
                return found
        return None

    def _limits(self, pin: Pin, chosen: list[Pin]) -> str:
        """What the chosen releases require of a package, declared or not."""
        needs = [need for each in chosen for need in releases.requirements(each.name, each.version or "", self._python)]
        versions = {each.name: each.version or "" for each in chosen}
        needs += [each.requirement for each in known_needs(versions, self._python.markers)]
        limits = (str(need.specifier) for need in needs if family(normalised(need.name)) == family(pin.name))
        return ",".join(dict.fromkeys(filter(None, [pin.specifier, *limits])))

    def _has_fault(self, predicted: Forecast) -> bool:
        for finding in vet_forecast(predicted, Criteria()):
            if is_obstacle(finding, self._machine) and not set(finding.packages) & predicted.guessed:
                self.obstacle = finding.cause
                return True
        return False

    def _versions(self, name: str, specifier: str) -> list[str]:
        """The last release of each minor. Those whose requirements the tables lack are taken only if asked for."""
        rows = releases.candidates(name, specifier, self._python)
        if not specifier and releases.releases(name)[0].requires:
            rows = [row for row in rows if row.requires]
        return list({numbers(row.version)[:2]: row.version for row in reversed(rows)}.values())[::-1]

    def options(self, pin: Pin, specifier: str) -> Iterator[Pin]:
        """Yields the releases to try, each in the build that suits the machine."""
        versions = self._versions(pin.name, specifier)
        if pin.version and ("+" in pin.version or not releases.release(pin.name, pin.version)):
            yield pin
            return
        if pin.name == "torch" and self._python.platform != "darwin":
            yield from (replace(pin, specifier=f"=={version}") for version in self._torch_builds(versions, specifier))
            return
        linux_gpu = bool(self._cards) and self._python.platform == "linux"
        for version in versions[:_MOST_MINORS]:
            exact = replace(pin, specifier=f"=={version}")
            if pin.name == "jax" and linux_gpu and not pin.extras:
                yield from (
                    replace(exact, extras=frozenset([row.extra]))
                    for row in fitting_jax(version, self._machine.driver, self._cards)
                )
            elif pin.name == "tensorflow" and self._cards and (row := tensorflow_row(version)):
                name = row.windows_gpu_distribution if self._python.windows else row.linux_gpu_distribution
                extras = ["and-cuda"] if linux_gpu and numbers(version) >= (2, 15) else []
                yield replace(exact, name=name or pin.name, extras=frozenset(extras))
            else:
                yield exact

    def _torch_builds(self, versions: list[str], specifier: str) -> list[str]:
        """PyPI's builds come first, since they need no second index."""
        windows = self._python.windows
        if not self._cards:
            return [version if windows or self._machine.driver.version else f"{version}+cpu" for version in versions]
        rows = fitting_torch("", self._python.version, self._machine.driver, self._cards, windows=windows)
        patches = {numbers(version)[:2]: version for version in versions}
        builds = []
        for row in sorted(rows, key=lambda row: windows or not row.on_pypi):
            if version := patches.get(numbers(row.release)[:2]):
                builds.append(version if row.on_pypi and not windows else f"{version}+{row.variant}")
        return [build for build in builds if allows(specifier, build)]


def for_old_cards(chosen: list[Pin], machine: Machine) -> list[Pin]:
    """Without torch to pin it, cuDNN would be the newest, which has dropped cards before Turing."""
    old = any(gpu.sm and gpu.sm < 75 for gpu in machine.driver.gpus)
    floats = any(pin.extras & {"cuda12", "and-cuda"} for pin in chosen) and all(pin.name != "torch" for pin in chosen)
    return [Pin("nvidia-cudnn-cu12", f"<={LAST_CUDNN_FOR_PASCAL}", COMMAND_LINE)] if old and floats else []
