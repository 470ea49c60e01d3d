"""A project that pixi keeps, with packages from conda's channels and from Python's index."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rldoctor.installers.interface import InstallerError, Say, run_command
from rldoctor.installers.projects.base import (
    Declaration,
    Edit,
    ProjectManager,
    conda_specifier,
    read_manifest,
    standard_declarations,
)
from rldoctor.model.requirements import normalised, sorted_extras, specifiers

_SYSTEMS = {"linux": "linux", "darwin": "osx", "win32": "win"}


class Pixi(ProjectManager):
    program = "pixi"
    takes_ranges = False
    knows_conda = True

    def files(self) -> list[Path]:
        manifest = self.folder / "pixi.toml"
        if not manifest.exists():
            manifest = self.folder / "pyproject.toml"
        return [manifest, self.folder / "pixi.lock"]

    def declarations(self) -> list[Declaration]:
        manifest = read_manifest(self.files()[0])
        found = []
        if self.files()[0].name == "pyproject.toml":
            found = list(standard_declarations(manifest, extra="--feature", group="--feature"))
            manifest = manifest.get("tool", {}).get("pixi", {})
        found += self._in_scope(manifest)
        for name, feature in manifest.get("feature", {}).items():
            for declaration in self._in_scope(feature, f"--feature={name}"):
                found.append(replace(declaration, optional=True))
        return found

    def commands(self) -> list[list[str]]:
        """Give pixi's commands for the edits.

        Only the last command locks, since the edits may not resolve one at a time.
        """
        words: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for edit in self.edits():
            if edit.choice.index:
                raise InstallerError(
                    f"pixi's command can't name an index; give {edit.requirement} `index = \"{edit.choice.index}\"` "
                    "under pypi-dependencies"
                )
            words[_start(edit)].append(_word(edit))
        commands = [[*start, *operands] for start, operands in words.items()]
        for command in commands[:-1]:
            command.extend(["--frozen", "--no-install"])
        return commands

    def run(self, say: Say) -> None:
        for _, *arguments in self.commands():
            say(f"running pixi {arguments[0]}")
            flags = dict.fromkeys([*arguments, "--no-install", f"--manifest-path={self.files()[0]}", "--color=never"])
            run_command([self.executable(), *flags], folder=os.fspath(self.folder))

    def _in_scope(self, scope: dict[str, Any], *flags: str) -> Iterator[Declaration]:
        for table, conda in (("dependencies", True), ("pypi-dependencies", False)):
            for name, value in scope.get(table, {}).items():
                details = value if isinstance(value, dict) else {"version": value}
                version = str(details.get("version", "*"))
                yield Declaration(
                    name if conda else normalised(name),
                    conda_specifier(version) if conda else _pips_specifier(version),
                    sorted_extras(details.get("extras", [])),
                    flags=flags,
                    conda=conda,
                    url=not details.keys().isdisjoint(("git", "path", "url")),
                )
        for platform, target in scope.get("target", {}).items():
            if platform.startswith(f"{_SYSTEMS.get(self.interpreter.platform)}-"):
                yield from self._in_scope(target, *flags, f"--platform={platform}")


def _start(edit: Edit) -> tuple[str, ...]:
    """Give the edit's command up to the package. Edits with the same start share a command."""
    start = ["pixi", "remove" if edit.choice.removed else "add"]
    if not edit.conda:
        start.append("--pypi")
    if edit.old:
        start += edit.old.flags
    return tuple(start)


def _word(edit: Edit) -> str:
    name = edit.choice.name
    if edit.conda and edit.choice.conda_name:
        name = edit.choice.conda_name
    if edit.choice.removed:
        return name
    requirement = f"{name}{edit.extras}{edit.specifier}"
    if edit.old and edit.old.marker:
        return f"{requirement}; {edit.old.marker}"
    return requirement


def _pips_specifier(version: str) -> str:
    specifier = version.removeprefix("*")
    if specifiers(specifier) is None:
        raise InstallerError(f"{version!r} is not a version that can be read")
    return specifier
