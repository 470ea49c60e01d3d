"""A matrix file and its cells."""

import hashlib
import itertools
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import parse_toml, read_text
from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.machine import Machine, describe_machine
from rldoctor.hardware.catalogue import torch_rows
from rldoctor.model.findings import Finding, Location
from rldoctor.model.requirements import sorted_extras
from rldoctor.readers.specs.model import Pin, pin_of

FORMAT_VERSION = 1
MOST_CELLS = 5000
MACHINE_KEYS = ("python", "platform", "cuda", "driver", "gpu")
Status = Literal["passed", "failed", "skipped", "unknown"]


@dataclass(frozen=True)
class Cell:
    values: dict[str, str]
    machine: Machine
    pins: list[Pin]

    @property
    def name(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.values.items())

    @property
    def id(self) -> str:
        return hashlib.sha256(repr(sorted(self.values.items())).encode()).hexdigest()[:10]

    @property
    def variant(self) -> str | None:
        """Return the variant, such as cu126, of the first pin that has one."""
        for pin in self.pins:
            if pin.variant:
                return pin.variant
        return None

    def result(self, status: Status, reason: str = "", findings: list[Finding] | None = None) -> "Result":
        as_json = [finding.as_json() for finding in findings or []]
        return Result(self.id, self.name, self.values, status, reason, as_json)


@dataclass(frozen=True)
class Result:
    """A cell as the JSON report has it, and as `matrix run --resume` keeps it."""

    id: str
    name: str
    values: dict[str, str]
    status: Status
    reason: str
    findings: list[dict[str, object]]


def read_cells(path: Path, defaults: dict[str, str | None]) -> list[Cell]:
    """Read a matrix file. `defaults` are the flags' values for the machine's keys that the file leaves out."""
    document = parse_toml(read_text(path, 1_000_000), path)
    version = document.get("format", 1)
    if not isinstance(version, int):
        raise UsageError(f"{path} must give its format as a number without quotes, as in format = {FORMAT_VERSION}")
    if version != FORMAT_VERSION:
        raise UsageError(f"{path} has format {version}, and this rldoctor reads up to {FORMAT_VERSION}")
    if not isinstance(document.get("matrix"), dict) or not document["matrix"]:
        raise UsageError(f"{path} has no [matrix] table with values in it")
    axes = {}
    for key, values in document["matrix"].items():
        name = key.lower() if key.lower() in MACHINE_KEYS else key
        axes[name] = _axis(key, values, path)
    count = math.prod(len(axis) for axis in axes.values())
    if count > MOST_CELLS:
        raise UsageError(f"{path} has {count:,} cells, and the limit is {MOST_CELLS:,}")
    cells = []
    for combination in itertools.product(*axes.values()):
        cells.append(_cell(dict(zip(axes, combination, strict=True)), defaults, path))
    return cells


def _axis(key: str, values: object, path: Path) -> list[str]:
    items = values if isinstance(values, list) else [values]
    if not items or not all(type(item) in (str, int) for item in items):
        raise UsageError(
            f'{key} in {path} must be a list of strings, such as ["3.10"]; unquoted, 3.10 is the number 3.1'
        )
    return list(dict.fromkeys(str(item).strip() for item in items))


def _cell(values: dict[str, str], defaults: dict[str, str | None], path: Path) -> Cell:
    said = {**defaults, **values}
    machine = describe_machine(None, said.get("gpu"), said.get("driver"), said.get("python"), said.get("platform"))
    # It matches cpu, 12, 12.6 or cu126. The groups are CUDA's major and minor version.
    cuda = re.fullmatch(r"cpu|(?:cu(?=\d{3})|)(\d\d)\.?(\d)?", values.get("cuda", "cpu").lower())
    if not cuda:
        raise UsageError(f"cuda in {path} must be like 12.6, cu126 or cpu, not {values['cuda']!r}")
    pins = []
    for key, value in values.items():
        if key not in MACHINE_KEYS and value != "none":
            pin = _settled(_pin(key, value, path), machine)
            if "cuda" in values:
                pin = _for_cuda(pin, cuda)
            pins.append(pin)
    return Cell(values, machine, pins)


def _pin(package: str, value: str, path: Path) -> Pin:
    if value in ("latest", "*"):
        specifier = ""
    elif re.fullmatch(r"\d+(\.\d+)?", value):
        specifier = f"=={value}.*"
    elif value[:1].isdigit():
        specifier = f"=={value}"
    else:
        specifier = value
    pin = pin_of(package + specifier, Location(str(path), 1))
    if pin is None or pin.url or (not pin.specifier and value not in ("latest", "*")):
        raise UsageError(f"{package} = {value!r} in {path} is not a package and a version")
    return pin


def _settled(pin: Pin, machine: Machine) -> Pin:
    """Narrow a pin of a series, such as 1.26, to its last release."""
    if not pin.specifier.endswith(".*"):
        return pin
    rows = releases.candidates(pin.name, pin.specifier, machine.interpreter(machine.python))
    if not rows:
        series = pin.specifier[2:-1]  # ==1.26.* gives "1.26."
        rows = [row for row in releases.releases(pin.name) if f"{row.version}.".startswith(series)]
    if not rows:
        return pin
    return replace(pin, specifier=f"=={rows[0].version}")


def _for_cuda(pin: Pin, cuda: re.Match[str]) -> Pin:
    """Give the pin the variant or the extra that selects the cell's CUDA, or the CPU."""
    major, minor = cuda.groups()
    if pin.name == "torch":
        if not major:
            return replace(pin, variant="cpu")
        return _torch_for_cuda(pin, major, minor)
    extra = {"jax": f"cuda{major}", "tensorflow": "and-cuda"}.get(pin.name)
    if major and extra:
        return replace(pin, extras=sorted_extras(pin.extras, [extra]))
    return pin


def _torch_for_cuda(pin: Pin, major: str, minor: str | None) -> Pin:
    rows = [row for row in torch_rows(pin.version or "") if row.variant.startswith(f"cu{major}{minor or ''}")]
    if any(row.on_pypi for row in rows):
        return pin
    if rows:
        return replace(pin, variant=rows[-1].variant)
    return replace(pin, variant=f"cu{major}{minor or 0}")
