"""Packages that the code imports and no file declares. The resolver may have taken a release that is far too old."""

from dataclasses import dataclass

from packaging.version import Version

from rldoctor.installers.resolver import Dates, Query, Target
from rldoctor.installers.uv import Sources
from rldoctor.model.project import Need
from rldoctor.model.requirements import is_version
from rldoctor.readers.failures.blame import assign_blame
from rldoctor.workflows.setup.index import newest_alone
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.proof import FirstRun


@dataclass(frozen=True)
class HeldBack:
    installed: str  # such as baselines 0.1.3
    lacks: str  # the dotted name that the code imports from it
    requirement: str  # for the release of the project's day


def find_held_back(first: FirstRun, plan: Plan) -> HeldBack | None:
    """Find the undeclared package that the run failed to import from, if its own requirements held it back.

    The authors can only have installed such a package afterwards, with no regard for what it requires.
    """
    snapshot = first.diagnosis.snapshot
    if not first.failure or not plan.needs.declared:
        return None
    blame = assign_blame(first.failure, snapshot.distributions)
    if not blame.callee or not blame.absence or not blame.absence.importable:
        return None
    need = _undeclared_need(blame.callee, plan)
    if not need or need.specifier or need.source or plan.steering.overrules(need):
        return None

    sources = Sources(tuple(plan.project.indexes), tuple(plan.project.find_links))
    query = Query([need.name], dates=Dates(plan.era.day), sources=sources)
    newest = newest_alone(need.name, query, Target(version=snapshot.interpreter.version))
    installed = snapshot.versions[need.name]
    if not newest or not is_version(installed) or Version(newest) <= Version(installed):
        return None
    return HeldBack(f"{need.name} {installed}", blame.absence.dotted, f"{need.name}=={newest}")


def _undeclared_need(name: str, plan: Plan) -> Need | None:
    for need in [*plan.needs.inferred, *plan.needs.if_missing.values()]:
        if need.name == name:
            return need
    return None
