"""The plan that is shown before anything is built or run."""

from dataclasses import dataclass
from pathlib import Path

from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.matrices.tables import Library, table
from rldoctor.model.failure import Command
from rldoctor.model.project import Need, Project
from rldoctor.workflows.setup.dates import Era, choose_era
from rldoctor.workflows.setup.needs import Needs, add_guesses, stated_needs
from rldoctor.workflows.setup.python_choice import suitable_pythons
from rldoctor.workflows.setup.steering import Steering


@dataclass(frozen=True)
class Plan:
    project: Project
    prefix: Path
    machine: Machine
    command: Command | None
    needs: Needs
    era: Era
    pythons: list[str]  # minor releases, best first
    steering: Steering

    def uses(self, need: Need) -> bool:
        """Say whether the project imports the package, or may load it by name, as it would a simulator."""
        is_imported = any(need.provides(wanted.module) for wanted in self.project.imports)
        return is_imported or any(row.distribution == need.name for row in table(Library))


def make_plan(project: Project, prefix: Path, machine: Machine, command: Command | None, steering: Steering) -> Plan:
    needs = stated_needs(project)
    if steering.day:
        era = Era(steering.day, "you asked for that day")
    else:
        era = choose_era(project, needs.wanted)

    if steering.python:
        pythons = [steering.python]
    else:
        kept = [need for need in needs.wanted if not steering.overrules(need)]
        pythons = suitable_pythons(project, [*kept, *steering.added], era.day, machine)

    add_guesses(project, needs, pythons[0], era.day)
    still_unknown = []
    for imported in needs.unknown:
        if not any(need.provides(imported.module) for need in steering.added):
            still_unknown.append(imported)
    needs.unknown = still_unknown
    return Plan(project, prefix, machine, command, needs, era, pythons, steering)
