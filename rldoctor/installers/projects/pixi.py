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
        own = self.folder / "pixi.toml"
        return [own if own.exists() else self.folder / "pyproject.toml", self.folder / "pixi.lock"]

    def declarations(self) -> list[Declaration]:
        manifest = read_manifest(self.files()[0])
        found = []
        if self.files()[0].name == "pyproject.toml":
            found = list(standard_declarations(manifest, extra="--feature", group="--feature"))
            manifest = manifest.get("tool", {}).get("pixi", {})
        found += self._in_scope(manifest)
        for name, feature in manifest.get("feature", {}).items():
            found += (replace(each, optional=True) for each in self._in_scope(feature, f"--feature={name}"))
        return found

    def commands(self) -> list[list[str]]:
        """Only the last command locks, since the edits may not resolve one at a time."""
        words = defaultdict[tuple[str, ...], list[str]](list)
        for edit in self.edits():
            if edit.choice.index:
                raise InstallerError(
                    f"pixi's command can't name an index; give {edit.requirement} `index = \"{edit.choice.index}\"` "
                    "under pypi-dependencies"
                )
            action = "remove" if edit.choice.removed else "add"
            start = ("pixi", action, *([] if edit.conda else ["--pypi"]), *(edit.old.flags if edit.old else ()))
            words[start].append(_word(edit))
        commands = [[*start, *each] for start, each in words.items()]
        return [*([*command, "--frozen", "--no-install"] for command in commands[:-1]), *commands[-1:]]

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


def _word(edit: Edit) -> str:
    name = (edit.conda and edit.choice.conda_name) or edit.choice.name
    if edit.choice.removed:
        return name
    marker = f"; {edit.old.marker}" if edit.old and edit.old.marker else ""
    return f"{name}{edit.extras}{edit.specifier}{marker}"


def _pips_specifier(version: str) -> str:
    specifier = version.removeprefix("*")
    if specifiers(specifier) is None:
        raise InstallerError(f"{version!r} is not a version that can be read")
    return specifier
