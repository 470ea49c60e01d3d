"""Which Python a file is judged for."""

import re
from collections.abc import Iterator

from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.model.findings import Finding, Location, advice
from rldoctor.model.requirements import allows, is_version
from rldoctor.readers.specs.model import Spec

_LIKELY = ("3.11", "3.12", "3.10", "3.13", "3.9", "3.8", "3.7", "3.14", "3.6", "3.5", "2.7")


def python_for(spec: Spec, machine: Machine) -> str:
    """Choose the Python to judge the file for.

    It is the one that the file installs; else the flag's; else this machine's, or the likeliest that the file allows.
    """
    if spec.python and _names_one_python(spec) and (spec.brings_python or not machine.python_is_given):
        return spec.python
    allowed = [version for version in (machine.python, *_LIKELY) if _allows(spec, machine, version)]
    if not allowed:
        allowed = [machine.python]
    if machine.python_is_given:
        return allowed[0] if spec.brings_python else machine.python
    if python_is_guessed(spec, machine):
        # An image or a conda solver chooses a Python that nothing here names, so the pins get the benefit of the doubt.
        return min(allowed, key=lambda version: _count_without_wheels(spec, machine, version))
    return allowed[0]


def python_is_guessed(spec: Spec, machine: Machine) -> bool:
    return spec.brings_python and not (_names_one_python(spec) or machine.python_is_given)


def refused_python(spec: Spec, machine: Machine, version: str, where: Location) -> Iterator[Finding]:
    if not _allows(spec, machine, version):
        yield Finding(
            "error",
            f"The project does not support Python {version}",
            f"It asks for Python {spec.python}.",
            advice(f"use a Python that is {spec.python}"),
            id="python-unsupported",
            location=where,
        )


def _names_one_python(spec: Spec) -> bool:
    return bool(re.fullmatch(r"\d\.\d{1,2}(\.\d{1,2})?", spec.python or ""))


def _allows(spec: Spec, machine: Machine, version: str) -> bool:
    """Tell whether the file allows that Python. One such as 3.11 stands for whichever patch the project asks for."""
    if is_version(spec.python or ""):
        return True  # it names the Python that the authors used, and rules no other out
    named = re.findall(rf"(?<![\d.]){re.escape(version)}\.\d+", spec.python or "")
    readings = (machine.interpreter(version).version, version, *named)
    return any(allows(spec.python or "", reading) for reading in readings)


def _count_without_wheels(spec: Spec, machine: Machine, version: str) -> int:
    python = machine.interpreter(version)
    pins = [pin for pin in spec.pins if pin.specifier and releases.releases(pin.name)]
    return sum(not releases.candidates(pin.name, pin.specifier, python) for pin in pins)
