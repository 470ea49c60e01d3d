"""The way in: from a folder to a Project. None of the project's code is run."""

import os
from collections.abc import Sequence
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system.debug import debug
from rldoctor.model.failure import Command
from rldoctor.model.project import Project
from rldoctor.readers.interpreter import find_python
from rldoctor.readers.project.environments import find_environments
from rldoctor.readers.project.managers import find_manager

_OUR_OWN_NAME = "rldoctor-gpu"


def find_project(named: Path | None, command: Command | None = None) -> Project | None:
    """Returns the project that --project names, or else the one in the working folder, if there is one.

    `command` is the user's own, and shows which of the project's files are loaded.
    """
    if named is None:
        return _noticed()
    if not named.is_dir():
        raise UsageError(f"--project {named} is not a folder")
    return read_project(named, command.mentions if command else ())


def read_project(folder: Path, command: Sequence[str] = ()) -> Project:
    """Reads all that the project's files, code and history say."""
    from rldoctor.readers.project.declarations import read_declarations, read_optional_files
    from rldoctor.readers.project.history import last_worked_on
    from rldoctor.readers.project.imports import read_code
    from rldoctor.readers.project.mentions import read_mentions

    project = _located(folder)
    project.named = True
    folder = Path(project.folder)
    read_declarations(project)
    if project.unread and not project.files:
        raise UsageError(project.unread[0])
    read_optional_files(project)
    code = read_code(folder, command)
    project.imports = code.imports
    project.ceilings = code.ceilings
    project.packages = code.packages
    read_mentions(project)
    project.commands = project.commands or code.commands
    if not code.complete:
        project.unread.append("the project has too many files or folders for all of its code to be read")
    project.date = last_worked_on(folder, [file for file in project.files if not os.path.isabs(file)])
    return project


def _located(folder: Path) -> Project:
    folder = Path(os.path.abspath(folder))
    manager = find_manager(folder)
    return Project(str(folder), manager=manager, environments=find_environments(folder, manager))


def _noticed() -> Project | None:
    """Returns the project in the working folder, if there is one.

    Only the declared needs are read, since nobody asked for this and every `check` pays for it.
    """
    try:
        project = _located(Path())
        if project.manager:
            from rldoctor.readers.project.declarations import read_declarations

            read_declarations(project)
    except OSError as error:
        debug(f"the working folder could not be read as a project: {error}")
        return None
    # A clone of rldoctor is where it is often run from, and says nothing about the environment under examination.
    if project.name == _OUR_OWN_NAME:
        return None
    if project.manager or project.environments:
        return project
    return None


def find_target(python: str | None, project: Project | None) -> str:
    """Returns the interpreter to examine. If the default passes over the project's own, the project is told so."""
    if python is None and project and project.named and not project.environments:
        _refuse_a_strangers_python(project)
    if python is not None or not project or not project.environments:
        return find_python(python)
    try:
        default = find_python(None)
    except UsageError:
        return find_python(project.environments[0])
    homes = {os.path.realpath(folder) for folder in Path(default).parents[:2]}
    if homes & set(map(os.path.realpath, project.environments)):
        return default
    if project.named:
        return find_python(project.environments[0])
    project.passed_over = project.environments[0]
    return default


def _refuse_a_strangers_python(project: Project) -> None:
    """Raises a UsageError unless an environment is activated.

    An activated environment is the user's choice. A Python that is merely on PATH has nothing to do with the project.
    """
    if not (os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")):
        raise UsageError(
            f"{project.folder} has no environment, and none is activated; make one with `rldoctor setup`, or name one "
            "with --python"
        )
