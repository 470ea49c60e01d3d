"""A project that Poetry keeps."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rldoctor.installers.interface import InstallerError, Say, run_command
from rldoctor.installers.projects.base import Declaration, Edit, ProjectManager, read_manifest, standard_declarations
from rldoctor.model.requirements import normalised, sorted_extras
from rldoctor.readers.specs.poetry import specifier_of


class Poetry(ProjectManager):
    program = "poetry"
    takes_ranges = False

    def files(self) -> list[Path]:
        return [self.folder / "pyproject.toml", self.folder / "poetry.lock"]

    def declarations(self) -> list[Declaration]:
        pyproject = read_manifest(self.folder / "pyproject.toml")
        own = pyproject.get("tool", {}).get("poetry", {})
        groups = {name: group.get("dependencies", {}) for name, group in own.get("group", {}).items()}
        groups["dev"] = own.get("dev-dependencies", {}) | groups.get("dev", {})
        found = list(standard_declarations(pyproject, extra="--optional", group="--group"))
        if "dependencies" not in pyproject.get("project", {}):  # otherwise Poetry's own table only adds details
            found += _declarations(own.get("dependencies", {}))
        for name, table in groups.items():
            found += _declarations(table, f"--group={name}")
        return found

    def commands(self) -> list[list[str]]:
        edits = self.edits()
        words: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for edit in sorted(edits, key=lambda edit: not edit.choice.removed):  # removals come first
            word = edit.choice.name if edit.choice.removed else edit.requirement
            words[_start(edit)].append(word)
        indexes = dict.fromkeys(edit.choice.index for edit in edits if edit.choice.index)
        commands = []
        for index in indexes:
            commands.append(["poetry", "source", "add", "--priority=explicit", _source(index), index])
        for start, operands in words.items():
            commands.append([*start, *operands])
        return commands

    def run(self, say: Say) -> None:
        variables = {"POETRY_VIRTUALENVS_CREATE": "false", "VIRTUAL_ENV": self.interpreter.prefix}
        for _, *arguments in self.commands():
            say(f"running poetry {arguments[0]}")
            command = [self.executable(), *arguments]
            if arguments[0] != "source":
                command.append("--lock")
            command += ["--no-interaction", "--no-ansi"]
            try:
                run_command(command, folder=os.fspath(self.folder), variables=variables)
            except InstallerError:
                if arguments[0] != "add" or any(word.startswith(("--python", "--markers")) for word in arguments):
                    raise
                # Poetry solves for every Python that the project allows, and the release may not be for the oldest.
                command.append(f"--python=>={self.interpreter.minor}")
                run_command(command, folder=os.fspath(self.folder), variables=variables)


def _declarations(table: dict[str, Any], *group: str) -> Iterator[Declaration]:
    """Read one of Poetry's own tables. `poetry add` writes an entry anew, so its details are handed back as flags."""
    for name, value in table.items():
        details = value if isinstance(value, dict) else {"version": value}
        version = details.get("version")
        if not isinstance(version, str):
            version = ""
        flags = [f"--{key}={details[key]}" for key in ("python", "platform", "source") if key in details]
        yield Declaration(
            normalised(name),
            _specifier(version),
            sorted_extras(details.get("extras", [])),
            details.get("markers", ""),
            flags=(*group, *flags),
            optional=bool(group),
            # Poetry's command can't write several constraints for one package, nor an optional one as it stood.
            url=not version or bool(details.get("optional")),
        )


def _specifier(version: str) -> str:
    try:
        return specifier_of(version or "*")
    except ValueError as error:
        raise InstallerError(f"{version!r} is not a version that Poetry can read") from error


def _source(index: str) -> str:
    return f"pytorch-{index.rpartition('/')[2]}"


def _start(edit: Edit) -> tuple[str, ...]:
    """Give the edit's command up to the package. Edits with the same start share a command."""
    flags = list(edit.old.flags) if edit.old else []
    if edit.choice.removed:
        groups = [flag for flag in flags if flag.startswith("--group")]
        return ("poetry", "remove", *groups)
    if edit.choice.index:
        flags = [flag for flag in flags if not flag.startswith("--source")]
        flags.append(f"--source={_source(edit.choice.index)}")
    if edit.old and edit.old.marker:
        flags.append(f"--markers={edit.old.marker}")
    return ("poetry", "add", *flags)
