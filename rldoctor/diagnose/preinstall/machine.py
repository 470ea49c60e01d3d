"""A machine that is described rather than examined. What is left unsaid is taken from this one."""

import re
import sys
from dataclasses import dataclass, replace
from functools import cache

from rldoctor.base.errors import UsageError
from rldoctor.matrices import lookup
from rldoctor.model.markers import marker_environment
from rldoctor.model.snapshot import Driver, Gpu, Interpreter

_PLATFORMS = {"linux": "linux", "windows": "win32", "win32": "win32", "macos": "darwin", "darwin": "darwin"}
_PROCESSORS = {"linux": "x86_64", "win32": "amd64", "darwin": "arm64"}
_OTHER_MAKERS = {
    "AMD": r"\b(amd|radeon|instinct|rocm|vega|rx ?\d|mi ?\d{2}|gfx\d)",
    "Apple": r"\b(apple|mac|metal|mps|m[1-9]\b)",
    "Intel": r"\b(intel|arc\b|iris|xpu|gaudi)",
}
_OLDEST_CUDA = "7.5"  # for a driver from before the table


@dataclass(frozen=True)
class Machine:
    driver: Driver
    platform: str  # as sys.platform
    python: str  # used where neither a flag nor the file says
    python_is_given: bool = False

    def interpreter(self, version: str) -> Interpreter:
        full = version if version.count(".") > 1 else f"{version}.12"  # a late patch, as fresh installs have
        markers = marker_environment(full, self.platform, _PROCESSORS[self.platform])
        return Interpreter("", full, self.platform, kind="described", markers=markers, site=["site-packages"])


def described_driver(gpu: str | None, driver: str | None) -> Driver:
    if driver is not None and not re.fullmatch(r"[rR]?\d{3}(\.\d+){0,2}", driver.strip()):
        raise UsageError(f"{driver!r} is not a driver version such as 535.104.05")
    if gpu is not None and gpu.lower() in ("none", "cpu"):
        return Driver()
    version = driver and driver.strip().lstrip("rR")
    cards = [] if gpu is None else [Gpu(gpu, _capability(gpu), "described")]
    cuda = version and (lookup.driver_cuda(version) or _OLDEST_CUDA)
    return Driver(nvml=0, cuda=0, version=version, cuda_version=cuda, gpus=cards, visible=["described"])


def _capability(gpu: str) -> int:
    if direct := re.fullmatch(r"(?:sm_?)(\d{2,3})|(\d{1,2})\.(\d)", gpu.lower()):
        return int("".join(direct.groups(default="")))  # sm_86 and 8.6 both give 86
    if card := lookup.card(gpu):
        return card.sm
    for maker, names in _OTHER_MAKERS.items():
        if not re.search(names, gpu.lower()):
            continue
        platform_hint = ", with --platform macos" if maker == "Apple" else ""
        raise UsageError(
            f"{gpu!r} is {maker}'s, and rldoctor knows the drivers and framework builds of NVIDIA's cards alone. "
            f"Everything else is covered: use --gpu none to judge Python, wheels and versions{platform_hint}. "
            "On the machine itself, `rldoctor check` also finds broken installs and missing libraries"
        )
    raise UsageError(f"the GPU {gpu!r} is not in the table; give its compute capability instead, such as sm_86")


def describe_machine(
    python: str | None, gpu: str | None, driver: str | None, version: str | None, platform: str | None
) -> Machine:
    if version is not None and not re.fullmatch(r"[23]\.\d{1,2}(\.\d+)?", version):
        raise UsageError(f"{version!r} is not a Python version such as 3.11")
    system = _PLATFORMS.get((platform or sys.platform).lower().partition("-")[0])
    if not system:
        raise UsageError(f"unknown platform {platform or sys.platform!r}; choose from linux, windows, macos")
    if gpu or driver:
        found = described_driver(gpu, driver)
    elif system == sys.platform:
        found = _this_driver()
    else:
        found = Driver()
    return Machine(found, system, version or _this_python(python), bool(version or python))


@cache
def _this_driver() -> Driver:
    from rldoctor.hardware.driver import read_driver

    found = read_driver()
    if not found.gpus:
        return Driver()
    # Whether it is well, and whether this shell may use it, is for `check` itself to say.
    return replace(found, nvml=0, cuda=0, library=None, visible=[gpu.uuid or "" for gpu in found.gpus])


@cache
def _this_python(python: str | None) -> str:
    from rldoctor.readers.interpreter import describe, find_python

    try:
        return describe(find_python(python)).version
    except UsageError:
        if python:
            raise
        return "{}.{}.{}".format(*sys.version_info)
