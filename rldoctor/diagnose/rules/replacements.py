"""What to offer in place of a release or a build that is at fault, least disturbing first."""

from dataclasses import replace

from packaging.requirements import Requirement

from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.rules.sharing import demands, in_agreement
from rldoctor.hardware import frameworks
from rldoctor.hardware.fit import fit
from rldoctor.hardware.frameworks.base import Way
from rldoctor.matrices.lookup import family
from rldoctor.model.conflicts import can_both_hold, unstated_needs
from rldoctor.model.evidence import is_own_build
from rldoctor.model.findings import Fix, advice, repair
from rldoctor.model.requirements import allows, normalised, parsed
from rldoctor.model.snapshot import Build, Distribution
from rldoctor.registry.rules import Case


def better_build(build: Build, case: Case, otherwise: str = "") -> Fix:
    """Offer a build of the framework that suits this machine. `otherwise` is a cure that leaves the build alone."""
    fix = frameworks.BY_NAME[build.framework].replacement(build, case, fit(build, case))
    if fix is None:
        summary = f"no {build.framework} for Python {case.python.minor} suits this driver and card"
        return advice(f"{summary}; {otherwise or 'try another Python or a newer driver'}")
    installed = case.packages.by_name.get(build.distribution)
    if installed and is_own_build(installed) and fix.remedies:
        fix = advice(f"build your own {installed.name} again for this machine, or uninstall it and {fix.summary}")
    fix = in_agreement(fix, build, case)
    if otherwise:
        return replace(fix, summary=f"{fix.summary}, or {otherwise}")
    return fix


def least_disturbing_first(case: Case, *ways: Way) -> Fix:
    """Order the ways by how much else each would upset. The first is the one that is printed, and that `fix` takes."""
    possible = [way for way in ways if _can_be_installed(way, case)]
    ordered = sorted(possible or ways, key=lambda way: (way.remedy.option is not None, _upset(way, case)))
    summary = ", or ".join(way.summary for way in ordered)
    remedies = [way.remedy for way in ordered]
    return repair(summary, *remedies)


def _can_be_installed(way: Way, case: Case) -> bool:
    """Rule a way out if the tables know releases that meet it, and none of them is for this Python."""
    for text in way.remedy.require:
        need = parsed(text)
        if not need:
            continue
        name = normalised(need.name)
        specifier = str(need.specifier)
        is_known = any(allows(specifier, row.version) for row in releases.releases(name))
        if is_known and not case.python.linux_on_arm and not releases.candidates(name, specifier, case.python):
            return False
    return True


def _upset(way: Way, case: Case) -> tuple[bool, int]:
    """Tell whether the way would replace a build of the user's own, and count the packages that rule it out."""
    wanted = {}
    for text in way.remedy.require:
        need = parsed(text)
        if need:
            wanted[family(normalised(need.name))] = need
    moving = []
    for name in wanted:
        found = case.packages.find(name)
        if found:
            moving.append(found)
    objectors = 0
    for user in case.packages.by_name.values():
        if user not in moving and _objects(user, wanted, case):
            objectors += 1
    return any(map(is_own_build, moving)), objectors


def _objects(user: Distribution, wanted: dict[str, Requirement], case: Case) -> bool:
    """Tell whether a requirement of the user's is met now, and can't hold beside what is wanted of that family."""
    for need in [*demands(user, case), *unstated_needs(user, case.python.markers)]:
        name = family(normalised(need.name))
        if name not in wanted or not _is_met(need, case):
            continue
        if not can_both_hold(str(need.specifier), str(wanted[name].specifier)):
            return True
    return False


def _is_met(need: Requirement, case: Case) -> bool:
    found = case.packages.find(need.name)
    return found is not None and allows(need.specifier, found.version)
