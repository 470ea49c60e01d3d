"""Whether a build of a framework can use a machine's cards, and which published builds can.

The rules put this judgement into words. `fix`, `setup` and `recommend` all choose their builds with `fit`.
"""

from typing import Literal

from rldoctor.hardware import frameworks
from rldoctor.hardware.catalogue import driver_runs, predates, ptx_fault, runs_on
from rldoctor.hardware.frameworks.base import Setting
from rldoctor.matrices.lookup import numbers
from rldoctor.model.snapshot import Build

CardFault = Literal["no kernels", "ptx fails", "ptx too new", "older than the card"]
FIRST_CUDA_FOR_LATER_CARDS = (11,)  # the libraries of earlier ones fail on a generation that came after them


def fit(build: Build, setting: Setting) -> list[Build]:
    """List the published builds that suit the machine, the nearest to `build` first."""
    suitable = []
    for candidate in frameworks.BY_NAME[build.framework].published(build, setting):
        # Where a later release is known to fail on a card, an earlier one is no way out.
        doubts = [ptx_fault(candidate.framework, candidate.version, sm, or_later=True) for sm in setting.capabilities]
        if suits(candidate, setting) and not any(doubts):
            suitable.append(candidate)
    return suitable


def suits(build: Build, setting: Setting) -> bool:
    """Say whether nothing is known to keep this build off the GPU."""
    if build.accelerator == "cpu" or is_too_new_for_the_driver(build, setting):
        return False
    return not any(card_fault(build, sm, setting) for sm in setting.capabilities)


def is_too_new_for_the_driver(build: Build, setting: Setting) -> bool:
    if not build.cuda:
        return False
    return driver_runs(build.cuda, setting.driver, windows=setting.python.windows) is False


def card_fault(build: Build, sm: int, setting: Setting) -> CardFault | None:
    """Say what keeps a CUDA build from running on a card of that compute capability, if anything does."""
    always_compiles = frameworks.BY_NAME[build.framework].always_compiles
    way = runs_on(build.kernels, sm)
    if way == "machine code":
        return None
    if build.kernels and way is None:
        return "no kernels"
    if (build.kernels or always_compiles) and ptx_fault(build.framework, build.version, sm):
        return "ptx fails"
    if not build.cuda:
        return None
    if build.kernels and not is_too_new_for_the_driver(build, setting):  # that is a fault of its own
        if numbers(build.cuda) > numbers(setting.driver.cuda_version or "99"):
            return "ptx too new"
        if numbers(build.cuda) >= FIRST_CUDA_FOR_LATER_CARDS:
            return None
    # Where its kernels are not known, its CUDA still limits them.
    if predates(build.cuda, sm) and not always_compiles:
        return "older than the card"
    return None
