"""A machine in the few lines that a maintainer wants at the top of a bug report. `explain` reads them back."""

from rldoctor import __version__
from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import Conflict, Library, table
from rldoctor.model.findings import Finding
from rldoctor.model.snapshot import Build, Gpu, Snapshot

_OF_NO_INTEREST = ("PATH", "SYSTEMROOT", "SLURM_JOB_ID")
_PACKAGE_PREFIXES = ("nvidia-", "jax", "torch", "tensorflow", "triton", "ray", "pip", "setuptools", "protobuf")


def machine_lines(snapshot: Snapshot) -> list[str]:
    python = snapshot.interpreter
    driver = snapshot.driver
    lines = [
        f"rldoctor: {__version__}",
        f"OS: {_system(snapshot)}",
        f"Python: {python.version} ({python.kind})",
        f"NVIDIA driver: {driver.version or 'none found'}",
    ]
    if driver.cuda_version:
        lines.append(f"Driver's CUDA: {driver.cuda_version}")
    for number, gpu in enumerate(driver.gpus):
        lines.append(f"GPU {number}: {_card(gpu)}")
    for build in snapshot.builds:
        if build.distribution == build.framework:
            lines.append(f"{build.framework}: {build.version}")
        lines.append(f"{build.framework} build: {_build(build, snapshot)}")
    for name, value in snapshot.variables.items():
        if name not in _OF_NO_INTEREST:
            lines.append(f"{name}={value}")
    return lines


def package_lines(snapshot: Snapshot, findings: list[Finding]) -> list[str]:
    """List the RL stack and whatever a finding names. The rest may be private, and would bury these."""
    known = {row.distribution for row in table(Library)}
    known.update(row.package for row in table(Conflict))
    for finding in findings:
        known.update(finding.packages)
        for symptom in finding.symptoms:
            known.update(symptom.packages)
    lines = []
    for name, version in sorted(snapshot.versions.items()):
        if name in known or family(name) in known or name.startswith(_PACKAGE_PREFIXES):
            lines.append(f"{name}=={version}")
    return lines


def _system(snapshot: Snapshot) -> str:
    host = snapshot.host
    python = snapshot.interpreter
    platform = f"{python.platform} {python.markers.get('platform_machine', '')}".strip()
    details = []
    if platform:
        details.append(platform)
    if host.container:
        details.append("in a container")
    if host.wsl:
        details.append("under WSL")
    if host.hosted:
        details.append(f"on {host.hosted.title()}")
    return f"{host.system or 'unknown'} ({', '.join(details)})"


def _card(gpu: Gpu) -> str:
    details = []
    if gpu.sm:
        details.append(f"sm_{gpu.sm}")
    if gpu.memory:
        details.append(f"{gpu.memory / 2**30:.0f} GiB")
    if gpu.mig:
        details.append("MIG")
    if not details:
        return gpu.name
    return f"{gpu.name} ({', '.join(details)})"


def _build(build: Build, snapshot: Snapshot) -> str:
    if build.accelerator == "cuda":
        details = [f"CUDA {build.cuda or 'of an unknown release'}"]
    else:
        details = [build.accelerator]
    if build.cudnn:
        details.append(f"cuDNN {build.cudnn}")
    if build.kernels:
        details.append(f"kernels {' '.join(build.kernels)}")
    for probe in snapshot.probes:
        if probe.distribution == build.distribution and probe.gpu is not None:
            details.append(f"ran on the {'GPU' if probe.gpu else 'CPU'}")
    return ", ".join(details)
