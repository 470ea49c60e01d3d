"""Releases that today's tools can't build: those in matrices/unbuildable.toml, and extensions that need torch first."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from rldoctor.base.text.reading import parse_toml, read_text
from rldoctor.diagnose.preinstall.forecast import Forecast
from rldoctor.hardware.frameworks.extensions import facts_of
from rldoctor.matrices.tables import FOLDER
from rldoctor.model.findings import Finding, Severity, advice
from rldoctor.model.requirements import allows, applies, parsed
from rldoctor.readers.specs.model import Pin

_NEWEST = "9999"


@dataclass(frozen=True, kw_only=True)
class Unbuildable:
    package: str
    severity: Severity = "error"
    versions: str = ""
    when: str = ""
    spared_by: str = ""
    reason: str
    fix: str
    commands: list[str] = field(default_factory=list)
    source: str


@cache
def rows() -> list[Unbuildable]:
    path = Path(FOLDER, "unbuildable.toml")
    return [Unbuildable(**row) for row in parse_toml(read_text(path), path)["release"]]


def unbuildable(predicted: Forecast) -> Iterator[Finding]:
    versions = {distribution.name: distribution.version for distribution in predicted.snapshot.distributions}
    for row in rows():
        pin = predicted.pins.get(row.package)
        if not pin or pin.conda or pin.url or pin.in_image or _is_spared(row, pin, predicted):
            continue
        version = versions[pin.name]
        if not version and not pin.specifier:
            version = _NEWEST
        if (row.versions and not version) or not allows(row.versions, version):
            continue
        condition = parsed(f"x; {row.when}")  # a made-up requirement, to carry the marker
        if condition and not applies(condition, predicted.snapshot.interpreter.markers):
            continue
        name = f"{pin.name} {versions[pin.name]}".strip()
        requirement = shlex.quote(f"{pin.name}=={versions[pin.name]}")
        commands = [command.format(requirement=requirement) for command in row.commands]
        yield Finding(
            row.severity,
            f"{name} cannot be installed",
            f"Installing {name} fails, because {row.reason}.",
            advice(row.fix, *commands),
            packages=(pin.name,),
            id="build-fails",
            location=pin.location,
        )


def _is_spared(row: Unbuildable, pin: Pin, predicted: Forecast) -> bool:
    """Tell whether an earlier step installs a release of the tool with which the build still works."""
    need = parsed(row.spared_by)
    if not need:
        return False
    tool = predicted.pins.get(need.name)
    if not tool or tool.step >= pin.step:
        return False
    if tool.version:
        return allows(need.specifier, tool.version)
    return not allows(tool.specifier, _NEWEST)


def built_before_torch(pins: list[Pin]) -> Iterator[Finding]:
    """Warn of an extension with no wheels that is installed no later than torch.

    It compiles against torch, so one pip command can't install both.
    """
    first_with_torch = min((pin.step for pin in pins if pin.name == "torch"), default=0)
    for pin in pins:
        facts = facts_of(pin.name)
        if not facts or facts.has_wheels or facts.compiles_at_run_time or pin.conda or pin.url or pin.constraint:
            continue
        is_locked = pin.location.file.endswith(".lock")  # a lock does not show its project's settings
        if pin.step <= first_with_torch and not (pin.has_build_settings or is_locked):
            yield Finding(
                "warning",
                f"{pin.name} cannot be installed together with torch",
                f"{pin.name} has no wheel, and its build imports torch, which is not installed by then.",
                advice(
                    f"install the rest first, and then {pin.name} by itself",
                    f"python -m pip install --no-build-isolation {shlex.quote(str(pin))}",
                ),
                packages=(pin.name,),
                id="build-fails",
                location=pin.location,
            )
