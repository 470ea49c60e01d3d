"""The running kernel, when rldoctor is called from Python."""

from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.model.findings import Finding, advice
from rldoctor.model.requirements import public
from rldoctor.registry.rules import Case, Layer, rule


@rule("restart-needed", Layer.INTERPRETER)
def restart_needed(case: Case) -> Iterator[Finding]:
    """A package changed on disk after the kernel imported it. Further imports mix the two releases."""
    kernel = case.snapshot.kernel
    if not kernel:
        return
    stale = {}
    for name, version in kernel.loaded.items():
        found = case.packages.find(name)
        if found and public(found.version) != public(version):
            stale[name] = f"{name} is {version} in memory and {found.version} on disk"
    if stale:
        fix = advice("restart the kernel (in Colab: Runtime > Restart session)")
        yield Finding("error", "The kernel needs a restart", f"{listed(stale.values())}.", fix, packages=tuple(stale))


@rule("gpu-held-unused", Layer.RUN)
def gpu_held_unused(case: Case) -> Iterator[Finding]:
    """A hosted notebook holds a GPU, which counts against its quota, and no framework has started to use it."""
    kernel = case.snapshot.kernel
    if not kernel:
        return
    imported = [build.framework for build in case.snapshot.builds if build.framework in kernel.loaded]
    if imported and case.host.hosted and case.gpus and not kernel.frameworks_on_gpu:
        yield Finding(
            "warning",
            "This notebook holds a GPU and is not using it",
            f"{listed(imported)} is imported, and nothing has been placed on the {case.gpus[0].name}.",
            advice("put the model on the GPU (device='cuda'), or change to a CPU runtime to save your quota"),
        )
