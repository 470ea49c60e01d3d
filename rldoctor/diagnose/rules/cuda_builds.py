"""Whether each framework's build suits the driver and the card."""

from collections.abc import Iterator
from dataclasses import replace

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.assumptions import hedged
from rldoctor.diagnose.rules.replacements import better_build
from rldoctor.hardware import frameworks
from rldoctor.hardware.catalogue import lowest_driver, ptx_fault, runs_on
from rldoctor.hardware.fit import FIRST_CUDA_FOR_LATER_CARDS, card_fault, is_too_new_for_the_driver
from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, Fix, advice
from rldoctor.model.snapshot import Build
from rldoctor.registry.rules import Case, Layer, Role, rule


def about(
    build: Build, case: Case, title: str, cause: str, fix: Fix | None, *, breaks: bool, also: tuple[str, ...] = ()
) -> Finding:
    """Make a finding that costs a framework the GPU. `breaks` says that it fails, rather than fall back to the CPU."""
    severity = case.gpu_loss(build, breaks=breaks)
    packages = (build.distribution, *also)
    if case.packages.trainers and build.framework not in case.packages.trainers:
        framework, users = next(iter(case.packages.trainers.items()))
        cause += f" It matters only to your own code: {listed(users)} trains with {framework}."
    evidence = (f"read from {build.evidence}",) if build.evidence else ()
    return hedged(Finding(severity, title, cause, fix, evidence, packages, costs_gpu=True), case)


@rule("cpu-only-build", Layer.CUDA, Role.EITHER | Role.GPU_ONLY)
def cpu_only_build(case: Case) -> Iterator[Finding]:
    """There is a GPU, and the framework was built without CUDA. Installing a CUDA toolkit changes nothing.

    On Windows, PyPI's torch is such a build, TensorFlow has had no other since 2.10, and jaxlib never had one.
    """
    for build in case.snapshot.builds:
        if case.gpus and build.accelerator == "cpu":
            lacks = frameworks.BY_NAME[build.framework].without_cuda
            cause = f"{build} {lacks}, so it cannot use the {case.gpus[0].name}."
            yield about(
                build, case, f"{build.framework} will run on the CPU", cause, better_build(build, case), breaks=False
            )


@rule("driver-too-old", Layer.CUDA, Role.CAUSE)
def driver_too_old(case: Case) -> Iterator[Finding]:
    """The build is for a CUDA that the driver cannot run.

    From CUDA 11 only the major release must be covered: a 12.8 build runs on a driver that shows 12.2.
    """
    if not case.gpus and not (case.described and case.driver.version):
        return
    for build in case.snapshot.builds:
        if build.accelerator == "cuda" and build.cuda and is_too_new_for_the_driver(build, case):
            floor = lowest_driver(build.cuda, windows=case.python.windows)
            needed = f"driver {floor} or later" if floor else "a newer driver"
            ceiling = f", which stops at CUDA {case.driver.cuda_version}" if case.driver.cuda_version else ""
            yield about(
                build,
                case,
                f"The driver is too old for this {build.framework}",
                f"{build} is built for CUDA {build.cuda} and needs {needed}. "
                f"This machine has driver {case.driver.version}{ceiling}.",
                better_build(build, case, otherwise="upgrade the driver"),
                breaks=True,
            )


@rule("gpu-not-in-build", Layer.CUDA, Role.CAUSE)
def gpu_not_in_build(case: Case) -> Iterator[Finding]:
    """The build has no kernels that the card can run.

    Machine code for sm_XY runs on later cards of the same X. PTX runs on any later card, but the driver must compile it
    first, and can't if the build's CUDA is newer than its own. TensorFlow and older JAX fail that way on RTX 50 cards.
    """
    for build in case.cuda_builds:
        cards = {gpu.sm: gpu.name for gpu in case.gpus if gpu.sm}
        for sm, name in cards.items():
            breaks = not any(runs_on(build.kernels, other) == "machine code" for other in cards)
            finding = _on_card(build, sm, name, case, breaks=breaks)
            if finding:
                yield finding


def _on_card(build: Build, sm: int, name: str, case: Case, *, breaks: bool) -> Finding | None:
    """Return a finding if the build fails or starts slowly on that card."""
    fault = card_fault(build, sm, case)
    evidence: tuple[str, ...] = ()
    title = f"{build.framework} has no kernels for the {name}"
    cause = f"{build} has kernels for {' '.join(build.kernels) or 'older cards'}, and the {name} is sm_{sm}."
    if fault is None:
        if runs_on(build.kernels, sm) != "PTX" or frameworks.BY_NAME[build.framework].always_compiles:
            return None
        cause += " The driver will compile them at first use, which can take many minutes."
        fix = advice("set CUDA_CACHE_MAXSIZE=4294967296, so that it happens only once")
        return Finding("info", f"{build.framework} will start slowly on the {name}", cause, fix)
    if fault == "ptx fails":
        known = ptx_fault(build.framework, build.version, sm)
        if known:
            cause += f" It would have to run on its PTX, and {known.reason}."
            breaks = breaks and known.severity == "error"
            evidence = (known.source,)
    elif fault == "ptx too new":
        cause += f" Its PTX is for CUDA {build.cuda}, newer than the driver can compile."
    elif fault == "older than the card":
        probe = case.probe(build.distribution)
        if probe and probe.gpu:  # a run that used the card settles it
            return None
        breaks = breaks and numbers(build.cuda or "") < FIRST_CUDA_FOR_LATER_CARDS
        title = f"{build.framework} is older than the {name}"
        cause = (
            f"{build} is built for CUDA {build.cuda}, which came before the {name} (sm_{sm}), so neither it nor its "
            "libraries have machine code for that card."
        )
    found = about(build, case, title, cause, better_build(build, case), breaks=breaks)
    return replace(found, evidence=(*found.evidence, *evidence))


@rule("build-unknown", Layer.RUN, Role.SYMPTOM)
def build_unknown(case: Case) -> Iterator[Finding]:
    """Neither the build's files nor the tables say which GPUs it supports. `rldoctor bench` settles it."""
    for build in case.snapshot.builds:
        probe = case.probe(build.distribution)
        unread = build.accelerator == "unknown" or (build.accelerator == "cuda" and not (build.kernels and build.cuda))
        if case.gpus and unread and not (probe and probe.gpu):
            cause = f"The CUDA release or the kernels of {build} are not known."
            yield Finding(
                "unknown", f"Can't tell whether {build.framework} suits this GPU", cause, packages=(build.distribution,)
            )
