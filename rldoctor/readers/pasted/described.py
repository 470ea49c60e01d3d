"""The snapshot of the machine that a report describes, so that the usual rules can judge it."""

import re

from rldoctor.hardware.catalogue import driver_runs
from rldoctor.hardware.frameworks.reading import minor_release
from rldoctor.hardware.frameworks.torch import COMPANIONS
from rldoctor.matrices.lookup import driver_cuda, family, numbers
from rldoctor.matrices.tables import Release, TorchBuild, table
from rldoctor.model.markers import marker_environment
from rldoctor.model.requirements import allows
from rldoctor.model.snapshot import Build, Distribution, Driver, Gpu, Host, Interpreter, Probe, Snapshot
from rldoctor.readers.pasted.builds import described_builds
from rldoctor.readers.pasted.facts import Facts, Package

_UNNAMED_CARD = "NVIDIA GPU"
_LIKELY_PYTHONS = ("3.11", "3.10", "3.12", "3.9", "3.8", "3.7", "3.6", "3.13", "3.14")
_LATE_PATCH = 12
_VISIBLE = "described"


def described_snapshot(facts: Facts) -> Snapshot:
    snapshot = Snapshot(_interpreter(facts), variables=facts.variables, host=Host(system=facts.system or ""))
    snapshot.distributions = [_distribution(name, package, facts) for name, package in facts.packages.items()]
    snapshot.builds = described_builds(facts, snapshot)
    working = [build for build in snapshot.builds if facts.sees_gpu.get(build.framework)]
    snapshot.probes = [Probe(build.distribution, build.framework, "ok", gpu=True) for build in working]
    snapshot.driver = _driver(facts, working)
    return snapshot


def _interpreter(facts: Facts) -> Interpreter:
    """Describe the report's Python.

    The rules need some Python and some platform, so what is unstated is given a value that contradicts nothing.
    """
    version = facts.python or _likely_python(facts)
    platform = facts.platform or "linux"
    full = version if version.count(".") > 1 else f"{version}.{_LATE_PATCH}"
    markers = marker_environment(full, platform, facts.processor or "x86_64")
    return Interpreter("python", full, platform, kind="described", markers=markers, site=["site-packages"])


def _likely_python(facts: Facts) -> str:
    """Return the Python that the fewest of the listed releases rule out."""
    releases = []
    for name, package in facts.packages.items():
        release = _release(name, package)
        if release:
            releases.append(release)

    def misfits(version: str) -> int:
        return sum(_rules_out(release, version) for release in releases)

    return min(_LIKELY_PYTHONS, key=misfits)


def _rules_out(release: Release, python: str) -> bool:
    """Tell whether a release refuses that Python, or has compiled wheels only for others."""
    if not allows(release.requires_python, f"{python}.{_LATE_PATCH}"):
        return True
    wanted_tag = f"cp{python.replace('.', '')}"
    return wanted_tag not in release.linux and any(tag.startswith("cp") for tag in release.linux)


def _release(name: str, package: Package) -> Release | None:
    """Find a package's row. A stand-in, such as tensorflow-intel, requires what its family's release does."""
    rows = [row for row in table(Release) if row.package in (name, family(name)) and row.version == package.release]
    return max(rows, key=lambda row: bool(row.requires), default=None)


def _distribution(name: str, package: Package, facts: Facts) -> Distribution:
    row = _release(name, package)
    if family(name) == "torch":
        version = "+".join(part for part in (package.release, package.tag) if part)
    else:
        version = package.version
    if row and row.requires:
        requires = row.requires.split(" | ")
    else:
        requires = _torch_for_companion(name, package)
    return Distribution(
        name,
        version,
        installer="" if package.conda_build is None else "conda",
        requires=requires,
        requires_python=row.requires_python if row and facts.python else "",
    )


def _torch_for_companion(name: str, package: Package) -> list[str]:
    """Return what torchvision or torchaudio requires of torch.

    Each of their minor releases is compiled for one of torch, even if its patch is unknown.
    """
    if name not in COMPANIONS or not re.fullmatch(r"[\d.]+", package.release):
        return []
    minor = numbers(package.release)[:2]
    torch_of = {}
    for row in table(TorchBuild):
        companion_release = getattr(row, name)
        if companion_release:
            torch_of[numbers(companion_release)[:2]] = minor_release(row.release)
    if minor in torch_of:
        return [f"torch=={torch_of[minor]}.*"]
    oldest = min(torch_of)
    if minor < oldest:
        return [f"torch<{torch_of[oldest]}"]
    return []


def _driver(facts: Facts, working: list[Build]) -> Driver:
    if not facts.driver and not facts.gpus:
        return Driver()
    gpus = facts.gpus or [Gpu(_UNNAMED_CARD)]
    cards = [Gpu(gpu.name, gpu.sm, _VISIBLE) for gpu in gpus]
    cuda = facts.driver_cuda or (driver_cuda(facts.driver) if facts.driver else None)
    driver = Driver(nvml=0, cuda=0, version=facts.driver, cuda_version=cuda, gpus=cards, visible=[_VISIBLE])
    # A build that found the GPU has a libcuda new enough for it, as in containers with forward compatibility.
    working_cudas = [build.cuda for build in working if build.cuda]
    for needed in sorted(working_cudas, key=numbers):
        if driver_runs(needed, driver, windows=facts.platform == "win32") is False:
            driver.cuda_version = needed
    return driver
