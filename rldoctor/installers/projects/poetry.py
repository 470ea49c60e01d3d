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
        return found + [each for name, table in groups.items() for each in _declarations(table, f"--group={name}")]

    def commands(self) -> list[list[str]]:
        edits, words = self.edits(), defaultdict[tuple[str, ...], list[str]](list)
        for edit in sorted(edits, key=lambda edit: not edit.choice.removed):
            words[_start(edit)].append(edit.choice.name if edit.choice.removed else edit.requirement)
        indexes = dict.fromkeys(edit.choice.index for edit in edits if edit.choice.index)
        sources = [["poetry", "source", "add", "--priority=explicit", _source(index), index] for index in indexes]
        return [*sources, *([*start, *each] for start, each in words.items())]

    def run(self, say: Say) -> None:
        variables = {"POETRY_VIRTUALENVS_CREATE": "false", "VIRTUAL_ENV": self.interpreter.prefix}
        for _, *arguments in self.commands():
            say(f"running poetry {arguments[0]}")
            only_lock = [] if arguments[0] == "source" else ["--lock"]
            command = [self.executable(), *arguments, *only_lock, "--no-interaction", "--no-ansi"]
            try:
                run_command(command, folder=os.fspath(self.folder), variables=variables)
            except InstallerError:
                if arguments[0] != "add" or any(word.startswith(("--python", "--markers")) for word in arguments):
                    raise
                # Poetry solves for every Python that the project allows, and the release may not be for the oldest.
                command.append(f"--python=>={self.interpreter.minor}")
                run_command(command, folder=os.fspath(self.folder), variables=variables)


def _declarations(table: dict[str, Any], *group: str) -> Iterator[Declaration]:
    """`poetry add` writes an entry anew, so its details are handed back as flags."""
    for name, value in table.items():
        details = value if isinstance(value, dict) else {"version": value}
        version = details.get("version")
        version = version if isinstance(version, str) else ""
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
    flags = edit.old.flags if edit.old else ()
    if edit.choice.removed:
        return ("poetry", "remove", *(flag for flag in flags if flag.startswith("--group")))
    if edit.choice.index:
        flags = (*(flag for flag in flags if not flag.startswith("--source")), f"--source={_source(edit.choice.index)}")
    return ("poetry", "add", *flags, *([f"--markers={edit.old.marker}"] if edit.old and edit.old.marker else []))
