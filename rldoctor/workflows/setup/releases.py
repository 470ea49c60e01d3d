"""From a plan to exact releases: what the project asks for, and then what is known that no metadata says."""

from collections.abc import Iterator
from dataclasses import replace

from rldoctor.installers.uv import Sources
from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.conflicts import known_needs
from rldoctor.model.packages import Packages
from rldoctor.model.project import Need
from rldoctor.model.requirements import allows, normalised
from rldoctor.model.snapshot import Distribution
from rldoctor.workflows.setup.needs import for_the_machine
from rldoctor.workflows.setup.negotiation import Negotiator
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.solution import Requirements, Solution

_MOST_REFINEMENTS = 3
# A venv of the time had both, and much code imports pkg_resources without saying so.
_ALWAYS = (Need("pip"), Need("setuptools"))
_FIRST_JAX_THAT_REQUIRES_JAXLIB = (0, 4, 30)


def choose_releases(plan: Plan, negotiator: Negotiator) -> Solution:
    solution = negotiator.negotiate(_first_requirements(plan), plan.pythons)
    for _ in range(_MOST_REFINEMENTS):
        minors = list(dict.fromkeys([solution.python.minor, *plan.pythons]))
        completed = _completed(solution, plan)
        limits = list(_broken_limits(solution, plan))
        if completed != solution.requirements:
            solution = negotiator.negotiate(completed, minors)
            continue
        for limit in limits:  # one that can't be kept is let go, and the proof decides
            wanted = solution.requirements
            limited = replace(wanted, constraints=(*wanted.constraints, limit))
            solution = negotiator.attempt(limited, minors) or solution
        if not set(limits) & set(solution.requirements.constraints):
            break
    return solution


def _first_requirements(plan: Plan) -> Requirements:
    project = plan.project
    steering = plan.steering

    def adapted(needs: list[Need]) -> list[Need]:
        kept = []
        for need in needs:
            for_here = for_the_machine(need, has_gpu=bool(plan.machine.driver.gpus))
            if for_here and not steering.overrules(need):
                kept.append(for_here)
        return kept

    preferences = []
    for need in adapted([*project.locked, *plan.needs.conda_only]):
        if need.version and not need.source:
            preferences.append(f"{need.name}=={need.version}")
    return Requirements(
        needs=(*adapted([*plan.needs.wanted, *_ALWAYS]), *steering.added),
        day=plan.era.day,
        constraints=tuple(replace(need, extras=()) for need in adapted(project.constraints)),
        preferences=tuple(preferences),
        overrides=tuple(need for need in steering.added if need.version),
        excluded=steering.removed,
        sources=Sources(tuple(project.indexes), tuple(project.find_links)),
    )


def _completed(solution: Solution, plan: Plan) -> Requirements:
    """Add the frameworks that packages leave to the user, and drop an inferred rival of what they bring."""
    wanted = solution.requirements
    families = [family(name) for name in solution.lock.lines]
    rivals = set()
    for need in plan.needs.inferred:
        if not need.group and families.count(family(need.name)) > 1:
            rivals.add(need.name)
    needs = [need for need in wanted.needs if need.name not in rivals]
    for need in _implied_needs(solution):
        if need.name not in families and need.name not in wanted.excluded:
            needs.append(need)
    return replace(wanted, needs=tuple(needs))


def _implied_needs(solution: Solution) -> list[Need]:
    """List the frameworks that the solution's RL libraries train with, and a jaxlib for its jax."""
    versions = solution.lock.versions
    distributions = [Distribution(name, version) for name, version in versions.items()]
    implied = [Need(name) for name in Packages(distributions, {}).trainers]
    if "jax" in versions:
        # An old jax takes any jaxlib, and works only with one of its own time.
        release = ".".join(map(str, numbers(versions["jax"])[:3]))
        is_old = numbers(release) < _FIRST_JAX_THAT_REQUIRES_JAXLIB
        implied.append(Need("jaxlib", f"<={release}" if is_old else ""))
    return implied


def _broken_limits(solution: Solution, plan: Plan) -> Iterator[Need]:
    """Yield the limits that the project's code or the table of conflicts shows. A version that is pinned stays."""
    versions = solution.lock.versions
    markers = plan.machine.interpreter(solution.python.minor).markers
    limits = [(ceiling.package, f"<{ceiling.removed_in}") for ceiling in plan.project.ceilings]
    for known in known_needs(versions, markers):
        if known.row.severity == "error":
            limits.append((normalised(known.requirement.name), str(known.requirement.specifier)))
    if "jaxlib" in versions:
        jaxlib_release = ".".join(versions["jaxlib"].split(".")[:3])
        limits.append(("jax", f">={jaxlib_release}"))
    pinned = {need.name for need in solution.requirements.needs if need.version}
    for package, specifier in dict.fromkeys(limits):
        for name, version in versions.items():
            if family(name) == family(package) and name not in pinned and not allows(specifier, version):
                yield Need(name, specifier)
