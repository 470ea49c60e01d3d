"""The plan that is shown before anything is built or run."""

from dataclasses import dataclass
from pathlib import Path

from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.model.failure import Command
from rldoctor.model.project import Project
from rldoctor.workflows.setup.dates import Era, choose_era
from rldoctor.workflows.setup.needs import Needs, add_guesses, stated_needs
from rldoctor.workflows.setup.pythons import suitable_pythons


@dataclass(frozen=True)
class Plan:
    project: Project
    prefix: Path
    machine: Machine
    command: Command | None
    needs: Needs
    era: Era
    pythons: list[str]  # minor releases, best first


def make_plan(project: Project, prefix: Path, machine: Machine, command: Command | None) -> Plan:
    needs, era = stated_needs(project), choose_era(project)
    pythons = suitable_pythons(project, needs.wanted, era.day, machine)
    add_guesses(project, needs, pythons[0], era.day)
    return Plan(project, prefix, machine, command, needs, era, pythons)
