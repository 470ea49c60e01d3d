"""Putting the user's project into a snapshot."""

from copy import copy
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.specifiers import SpecifierSet

from rldoctor.base.text.writing import is_same_file
from rldoctor.model.project import Project
from rldoctor.model.requirements import parsed
from rldoctor.model.snapshot import Distribution, Snapshot


def add_project(snapshot: Snapshot, project: Project) -> None:
    """Put the project into the snapshot.

    During a set-up, an installed project asks for its packages in any version, as one on a path file does.
    A repair keeps every requirement that is installed, but the project's own bounds may be the very fault. The search
    still weighs them, since they are among the project's needs.
    """
    snapshot.project = project
    if not project.is_being_set_up:
        return
    for distribution in snapshot.distributions:
        if _is_installed_from(distribution, project.folder):
            distribution.requires = [_without_bounds(line) for line in distribution.requires]


def _is_installed_from(distribution: Distribution, folder: str) -> bool:
    source = url2pathname(urlsplit(distribution.origin).path)
    return distribution.editable and is_same_file(Path(folder), source)


def _without_bounds(line: str) -> str:
    requirement = copy(parsed(line))  # what `parsed` gives is shared
    if not requirement:
        return line
    requirement.specifier = SpecifierSet()
    return str(requirement)
