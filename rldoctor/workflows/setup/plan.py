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
    era = Era(steering.day, "you asked for that day") if steering.day else choose_era(project, needs.wanted)
    wanted = [*(need for need in needs.wanted if not steering.overrules(need)), *steering.added]
    pythons = [steering.python] if steering.python else suitable_pythons(project, wanted, era.day, machine)
    add_guesses(project, needs, pythons[0], era.day)
    needs.unknown = [each for each in needs.unknown if not any(need.provides(each.module) for need in steering.added)]
    return Plan(project, prefix, machine, command, needs, era, pythons, steering)
