"""From a plan to exact releases: the project's wishes, and then what is known that no metadata says."""

from collections.abc import Iterator
from dataclasses import replace

from rldoctor.matrices.lookup import family
from rldoctor.model.conflicts import known_needs
from rldoctor.model.packages import Packages
from rldoctor.model.project import Need
from rldoctor.model.requirements import allows, normalised
from rldoctor.model.snapshot import Distribution
from rldoctor.workflows.setup.needs import for_the_machine
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.resolving import Resolution, Sources, Wishes, requirement_line
from rldoctor.workflows.setup.settling import Settler

_MOST_REFINEMENTS = 3
# A venv of the time had both, and much code imports pkg_resources without saying so.
_ALWAYS = (Need("pip"), Need("setuptools"))


def choose_releases(plan: Plan, settler: Settler) -> Resolution:
    found = settler.settle(_first_wishes(plan), plan.pythons)
    for _ in range(_MOST_REFINEMENTS):
        minors = list(dict.fromkeys([found.python.minor, *plan.pythons]))
        if (completed := _completed(found, plan)) != found.wishes:
            found = settler.settle(completed, minors)
        elif limits := list(_broken_limits(found, plan)):
            for limit in limits:  # one that can't be kept is let go, and the proof decides
                stricter = replace(found.wishes, constraints=(*found.wishes.constraints, limit))
                found = settler.attempt(stricter, minors) or found
            if not set(limits) & set(found.wishes.constraints):
                break
        else:
            break
    return found


def _first_wishes(plan: Plan) -> Wishes:
    project, has_gpu = plan.project, bool(plan.machine.driver.gpus)

    def adapted(needs: list[Need]) -> list[Need]:
        return list(filter(None, (for_the_machine(need, has_gpu=has_gpu) for need in needs)))

    known = [need for need in adapted([*project.locked, *plan.needs.conda_only]) if need.version]
    return Wishes(
        needs=(*adapted(plan.needs.wanted), *_ALWAYS),
        day=plan.era.day,
        constraints=tuple(requirement_line(replace(need, extras=())) for need in adapted(project.constraints)),
        preferences=tuple(f"{need.name}=={need.version}" for need in known),
        sources=Sources(tuple(project.indexes), tuple(project.find_links)),
    )


def _completed(found: Resolution, plan: Plan) -> Wishes:
    """With the frameworks that packages leave to the user, and without an inferred rival of what they bring."""
    families = [family(name) for name in found.lines]
    packages = Packages((Distribution(name, version) for name, version in found.versions.items()), {})
    implied = list(packages.trainers)
    implied += ["jaxlib"] if "jax" in families else []
    rivals = {need.name for need in plan.needs.inferred if not need.group and families.count(family(need.name)) > 1}
    kept = [need for need in found.wishes.needs if need.name not in rivals]
    return replace(found.wishes, needs=(*kept, *(Need(name) for name in implied if name not in families)))


def _broken_limits(found: Resolution, plan: Plan) -> Iterator[str]:
    """Limits that the project's code or the table of conflicts shows. A version that the project pins stays."""
    markers = plan.machine.interpreter(found.python.minor).markers
    limits = [(each.package, f"<{each.removed_in}") for each in plan.project.ceilings]
    known = (each.requirement for each in known_needs(found.versions, markers) if each.row.severity == "error")
    limits += [(normalised(need.name), str(need.specifier)) for need in known]
    if "jaxlib" in found.versions:
        limits.append(("jax", f">={'.'.join(found.versions['jaxlib'].split('.')[:3])}"))
    pinned = {need.name for need in found.wishes.needs if need.version}
    for package, specifier in dict.fromkeys(limits):
        for name, version in found.versions.items():
            if family(name) == family(package) and name not in pinned and not allows(specifier, version):
                yield name + specifier
