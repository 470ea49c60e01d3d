"""Fitting the chosen frameworks to the machine: moving each as little as the card needs, or taking the CPU's build."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rldoctor.diagnose.diagnosis import describe_gpus
from rldoctor.diagnose.preinstall.forecast import forecast
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.rules.replacements import better_build
from rldoctor.hardware.catalogue import driver_runs, runs_on
from rldoctor.matrices.lookup import family, numbers, toolkit
from rldoctor.matrices.tables import JaxBuild, TorchBuild, table
from rldoctor.model.findings import Location, Remedy, advice
from rldoctor.model.project import Import, Need
from rldoctor.model.pythons import every_python
from rldoctor.model.requirements import is_cuda_part, parsed
from rldoctor.model.snapshot import Build
from rldoctor.readers.specs.model import Pin
from rldoctor.registry.rules import Case
from rldoctor.workflows.setup.errors import SetupError
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.resolving import Resolution, Wishes
from rldoctor.workflows.setup.settling import Settler

_TORCH_AND_COMPANIONS = ("torch", "torchvision", "torchaudio")
_CUDA_BEFORE_THE_TABLE = "10.2"  # the newest that PyPI's torch used before the table's first release


def fit(found: Resolution, plan: Plan, settler: Settler) -> Resolution:
    if not plan.machine.driver.gpus:
        return _with_cpu_torch(found, plan.machine, settler)
    builds = _case(found, plan.machine, found.python.minor).snapshot.builds
    # TensorFlow is often there only for its logging or its data sets, so the framework that the code imports decides.
    used = [build for build in builds if any(each.top == build.framework for each in _loaded(plan))] or builds
    unfit = [build for build in used if not _runs(build, plan.machine)]
    stuck = []
    for build in unfit:
        if fitted := _moved(build, found, plan.machine, settler):
            found = fitted
        else:
            stuck.append(build)
    if stuck and len(stuck) == len(used):
        raise _refusal(stuck[0], plan.machine)
    settler.concessions.notes += [f"No build of {build} suits the card, so it runs on the CPU." for build in stuck]
    return found


def _loaded(plan: Plan) -> Iterator[Import]:
    return (each for each in plan.project.imports if each.reach != "elsewhere")


def _case(found: Resolution, machine: Machine, python: str) -> Case:
    """The environment as it would be, for the rules' choice of a better build."""
    extras = {need.name: frozenset(need.extras) for need in found.wishes.needs}
    pins = [
        Pin(name, f"=={version}", Location("", 0), extras.get(name, frozenset()))
        for name, version in found.versions.items()
    ]
    return Case(forecast(pins, machine, python, complete=True).snapshot)


def _runs(build: Build, machine: Machine) -> bool:
    """A build that is newer than the tables is left alone, and examined once it is installed."""
    is_early_torch = build.framework == "torch" and numbers(build.version) < numbers(table(TorchBuild)[0].release)[:2]
    cuda = build.cuda or (_CUDA_BEFORE_THE_TABLE if is_early_torch else None)
    if build.accelerator == "cpu" or not cuda:
        return build.accelerator != "cpu"
    row, cards = toolkit(cuda), [gpu.sm for gpu in machine.driver.gpus if gpu.sm]
    # CUDA 11 is the first whose libraries work on later generations of cards than their own.
    too_new = bool(row and row.max_sm and numbers(cuda) < (11,) and any(sm // 10 > row.max_sm // 10 for sm in cards))
    has_kernels = not build.kernels or all(runs_on(build.kernels, sm) for sm in cards)
    return (
        has_kernels
        and not too_new
        and driver_runs(cuda, machine.driver, windows=machine.platform == "win32") is not False
    )


def _moved(build: Build, found: Resolution, machine: Machine, settler: Settler) -> Resolution | None:
    """On the same Python if that can be done, or else on the nearest later one."""
    for minor in (each for each in every_python() if numbers(each) >= numbers(found.python.minor)):
        for remedy in _remedies(build, _case(found, machine, minor)):
            fitted = settler.attempt(_at_least(found, remedy), [minor])
            after = _case(fitted, machine, minor).snapshot.builds if fitted else []
            if fitted and all(_runs(each, machine) for each in after if each.framework == build.framework):
                why = f"{build} has no build for {describe_gpus(machine.driver)}"
                for name in (name for name, line in found.lines.items() if fitted.lines.get(name) != line):
                    is_it = family(name) == build.framework
                    settler.concessions.moved[name] = why if is_it else f"it moved in step with {build.framework}"
                return fitted
    return None


def _remedies(build: Build, case: Case) -> Iterator[Remedy]:
    """For JAX the rules offer only the installed release's own CUDA extra, which early releases do not have."""
    builds = [build]
    if build.framework == "jax":
        later = (row.release for row in table(JaxBuild) if row.extra and numbers(row.release) > numbers(build.version))
        builds += [replace(build, version=release, cuda=None) for release in dict.fromkeys(later)]
    for each in builds:
        yield from better_build(each, case).remedies


def _at_least(found: Resolution, remedy: Remedy) -> Wishes:
    """The remedy's releases, with every other package at the lowest that goes with them and is no older than before."""
    required = [
        Need(each.name, str(each.specifier), tuple(each.extras)) for each in map(parsed, remedy.require) if each
    ]
    replaced = {*(need.name for need in required), *remedy.remove}
    extras = {need.name: need.extras for need in found.wishes.needs}
    # The build that an earlier remedy chose for another framework stays as it is.
    earlier = [line for line in found.wishes.overrides if re.split(r"[^a-z0-9-]", line)[0] not in replaced]
    floors = [
        Need(name, f">={version.partition('+')[0]}", extras.get(name, ()))
        for name, version in found.versions.items()
        if name not in replaced and not is_cuda_part(name)
    ]
    return Wishes(
        needs=(*required, *floors, *(Need(name, source=address) for name, address in found.addresses.items())),
        overrides=(*earlier, *map(str, required)),
        lowest=True,
        sources=replace(found.wishes.sources, torch_variant=remedy.torch_variant or found.wishes.sources.torch_variant),
    )


def _with_cpu_torch(found: Resolution, machine: Machine, settler: Settler) -> Resolution:
    """On Linux, PyPI's torch brings gigabytes of CUDA. It stays if PyTorch's own index lacks that release."""
    if "torch" not in found.versions or machine.platform != "linux":
        return found
    names = [name for name in _TORCH_AND_COMPANIONS if name in found.versions]
    remedy = Remedy(require=tuple(f"{name}=={found.versions[name]}+cpu" for name in names), torch_variant="cpu")
    return settler.attempt(_at_least(found, remedy), [found.python.minor]) or found


def _refusal(build: Build, machine: Machine) -> SetupError:
    return SetupError(
        f"No {build.framework} that the project can use runs on this GPU",
        f"The project takes {build}. Neither that nor a later release of the same kind could be installed in a build "
        f"for {describe_gpus(machine.driver)}.",
        advice("set the project up for the CPU", "rldoctor setup --gpu none"),
        id="setup-no-gpu-build",
    )
