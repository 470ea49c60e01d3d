"""Fitting the chosen frameworks to the machine: moving each as little as the card needs, or taking the CPU's build."""

from dataclasses import replace

from rldoctor.diagnose.diagnosis import describe_gpus
from rldoctor.diagnose.preinstall.forecast import forecast
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.rules.replacements import better_build
from rldoctor.hardware import frameworks
from rldoctor.hardware.fit import fit, suits
from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.findings import Location, Remedy
from rldoctor.model.project import Need
from rldoctor.model.pythons import every_python
from rldoctor.model.requirements import is_cuda_part, normalised, parsed, public
from rldoctor.model.snapshot import Build
from rldoctor.readers.specs.model import Pin
from rldoctor.registry.rules import Case
from rldoctor.workflows.setup.errors import SetupError
from rldoctor.workflows.setup.negotiation import Negotiator
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.solution import Requirements, Solution

_TORCH_AND_COMPANIONS = ("torch", "torchvision", "torchaudio")
_MOST_FURTHER_BUILDS = 4


def fit_to_machine(solution: Solution, plan: Plan, negotiator: Negotiator) -> Solution:
    """Return the solution with builds that suit the machine. Raise SetupError if none in use can suit its card."""
    if not plan.machine.driver.gpus:
        return _with_cpu_torch(solution, plan.machine, negotiator)
    case = as_installed(solution, plan.machine)
    # TensorFlow is often there only for its logging or its data sets, so the framework that the code imports decides.
    loaded = {wanted.top for wanted in plan.project.imports if wanted.reach != "elsewhere"}
    used = [build for build in case.snapshot.builds if build.framework in loaded] or case.snapshot.builds
    stuck = []
    for build in used:
        if suits(build, case):
            continue
        moved = _moved(build, solution, plan, negotiator)
        if moved:
            solution = moved
        else:
            stuck.append(build)
    if stuck and len(stuck) == len(used):
        raise _refusal(stuck[0], plan)
    for build in stuck:
        negotiator.departures.notes.append(f"No build of {build} suits the card, so it runs on the CPU.")
    return solution


def as_installed(solution: Solution, machine: Machine, python: str | None = None) -> Case:
    """Return the environment as it would be with the solution installed."""
    extras = {need.name: need.extras for need in solution.requirements.needs}
    pins = []
    for name, version in solution.lock.versions.items():
        pins.append(Pin(name, f"=={version}", extras.get(name, ()), location=Location("", 0)))
    return Case(forecast(pins, machine, python or solution.python.minor, complete=True).snapshot)


def _moved(build: Build, solution: Solution, plan: Plan, negotiator: Negotiator) -> Solution | None:
    """Return a solution in which the framework suits the card: on the same Python, or else the nearest later one."""
    machine = plan.machine
    if plan.steering.python:
        minors = [solution.python.minor]
    else:
        minors = [minor for minor in every_python() if numbers(minor) >= numbers(solution.python.minor)]
    for minor in minors:
        for remedy in _remedies(build, as_installed(solution, machine, minor), plan):
            moved = negotiator.attempt(_at_least(solution, remedy), [minor])
            if not moved:
                continue
            case = as_installed(moved, machine)
            if all(suits(after, case) for after in case.snapshot.builds if after.framework == build.framework):
                _note_moves(build, solution, moved, machine, negotiator)
                return moved
    return None


def _note_moves(build: Build, before: Solution, after: Solution, machine: Machine, negotiator: Negotiator) -> None:
    departures = negotiator.departures
    for name, line in before.lock.lines.items():
        if after.lock.lines.get(name) == line:
            continue
        if family(name) == build.framework:
            departures.moved[name] = f"{build} has no build for {describe_gpus(machine.driver)}"
        else:
            departures.moved[name] = f"it moved in step with {build.framework}"
            departures.followers.add(name)


def _remedies(build: Build, case: Case, plan: Plan) -> list[Remedy]:
    """List the cures that `check` would name, and then the next builds in case those do not resolve."""
    framework = frameworks.BY_NAME[build.framework]
    fitting = fit(build, case)
    is_pinned_by_user = any(need.name == build.distribution and need.version for need in plan.steering.added)
    if is_pinned_by_user:
        same_release = [other for other in fitting if public(other.version) == build.version]
        return [framework.way_to(other, build, case).remedy for other in same_release]
    further = [framework.way_to(other, build, case).remedy for other in fitting[:_MOST_FURTHER_BUILDS]]
    return list(dict.fromkeys([*better_build(build, case).remedies, *further]))


def _at_least(solution: Solution, remedy: Remedy) -> Requirements:
    """Ask for the remedy's releases, with every other package at the lowest that goes with them and is no older."""
    earlier = solution.requirements
    lock = solution.lock
    required = []
    limits = []
    for line in remedy.require:
        requirement = parsed(line)
        if not requirement:
            continue
        need = Need(normalised(requirement.name), str(requirement.specifier), tuple(requirement.extras))
        if is_cuda_part(need.name):  # it is only held back, and must not be taken at its lowest
            limits.append(need)
        else:
            required.append(need)
    limits += [need for need in earlier.constraints if is_cuda_part(need.name)]

    replaced = {need.name for need in required}
    replaced.update(remedy.remove)
    if "jax" in replaced:
        replaced.add("jaxlib")  # jax's extra says which one goes with it, and that may be an earlier one
    extras = {need.name: need.extras for need in earlier.needs}
    floors = []
    for name, version in lock.versions.items():
        if name not in replaced and not is_cuda_part(name):
            floors.append(Need(name, f">={public(version)}", extras.get(name, ())))
    from_addresses = [Need(name, source=address) for name, address in lock.addresses.items()]
    # The build that an earlier remedy chose for another framework stays as it is.
    kept = [need for need in earlier.overrides if need.name not in replaced]
    return Requirements(
        needs=(*required, *floors, *from_addresses),
        constraints=tuple(limits),
        overrides=(*kept, *required),
        excluded=earlier.excluded,
        lowest=True,
        sources=replace(earlier.sources, torch_variant=remedy.torch_variant or earlier.sources.torch_variant),
    )


def _with_cpu_torch(solution: Solution, machine: Machine, negotiator: Negotiator) -> Solution:
    """Return the solution with torch's build for the CPU, since on Linux PyPI's torch brings gigabytes of CUDA.

    PyPI's stays if PyTorch's own index lacks that release.
    """
    versions = solution.lock.versions
    if "torch" not in versions or machine.platform != "linux":
        return solution
    pins = tuple(f"{name}=={public(versions[name])}+cpu" for name in _TORCH_AND_COMPANIONS if name in versions)
    wanted = _at_least(solution, Remedy(require=pins, torch_variant="cpu"))
    return negotiator.attempt(wanted, [solution.python.minor]) or solution


def _refusal(build: Build, plan: Plan) -> SetupError:
    return SetupError(
        f"No {build.framework} that the project can use runs on this GPU",
        f"The project takes {build}. Neither that nor a later release of the same kind could be installed in a build "
        f"for {describe_gpus(plan.machine.driver)}.",
        plan.steering.again("set the project up for the CPU", "--gpu", "none"),
        id="setup-no-gpu-build",
    )
