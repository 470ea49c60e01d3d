"""A project that uv keeps, or any whose needs are in pyproject.toml."""

import os
import shutil
from collections import defaultdict
from pathlib import Path

from rldoctor.base.text.writing import write_bytes
from rldoctor.installers import uv
from rldoctor.installers.interface import Say, run_command
from rldoctor.installers.projects.base import (
    Declaration,
    Edit,
    ProjectManager,
    declaration_of,
    read_manifest,
    standard_declarations,
)


class UvProject(ProjectManager):
    program = "uv"

    def files(self) -> list[Path]:
        return [self.folder / "pyproject.toml", self.folder / "uv.lock"]

    def executable(self) -> str:
        """Give the user's own uv if there is one, since that writes a lock that it can read again."""
        return shutil.which("uv") or uv.executable()

    def declarations(self) -> list[Declaration]:
        pyproject = read_manifest(self.folder / "pyproject.toml")
        older = pyproject.get("tool", {}).get("uv", {}).get("dev-dependencies", [])
        found = list(standard_declarations(pyproject, extra="--optional", group="--group"))
        for text in older:
            found += declaration_of(text, "--dev")
        return found

    def commands(self) -> list[list[str]]:
        """Give uv's commands for the edits.

        Only the last command locks, since the edits may not resolve one at a time.
        """
        edits = self.edits()
        words: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for edit in edits:
            words[_start(edit)].append(_word(edit))
        commands = [[*start, *operands] for start, operands in words.items()]
        if not commands:
            return []
        for command in commands[:-1]:
            command.append("--frozen")
        if (self.folder / "uv.lock").exists():
            commands[-1] += _proved_releases(edits)
        else:
            commands[-1].append("--frozen")
        return commands

    def run(self, say: Say) -> None:
        self._add_explicit_sources()
        for _, *arguments in self.commands():
            say(f"running uv {arguments[0]}")
            command = [self.executable(), *arguments]
            if "--frozen" not in arguments:
                command.append("--no-sync")
            command.append(f"--python={self.interpreter.executable}")
            run_command(command, folder=os.fspath(self.folder), variables={"NO_COLOR": "1"})

    def _add_explicit_sources(self) -> None:
        """Tie each package that needs PyTorch's index to it, in pyproject.toml.

        `uv add --index` would let PyTorch's index serve every package, and it holds stale copies of many.
        """
        indexes = {edit.choice.name: edit.choice.index for edit in self.edits() if edit.choice.index}
        if not indexes:
            return
        import tomlkit

        path = self.folder / "pyproject.toml"
        document = tomlkit.parse(path.read_bytes().decode("utf-8-sig"))
        settings = document.setdefault("tool", tomlkit.table(True)).setdefault("uv", tomlkit.table(True))
        listed = settings.setdefault("index", tomlkit.aot())
        for package, url in indexes.items():
            known = [entry["name"] for entry in listed if entry["url"].rstrip("/") == url and "name" in entry]
            if known:
                name = known[0]
            else:
                name = f"pytorch-{url.rpartition('/')[2]}"
                listed.append({"name": name, "url": url, "explicit": True})
            source = tomlkit.inline_table()
            source["index"] = name
            settings.setdefault("sources", tomlkit.table())[package] = source
        write_bytes(path, tomlkit.dumps(document).encode())


def _proved_releases(edits: list[Edit]) -> list[str]:
    """Give the options that lock the very release that the repair proved, where an edit asks for a range."""
    options = []
    for edit in edits:
        if edit.choice.after and not edit.specifier.startswith("=="):
            options.append(f"--upgrade-package={edit.choice.name}=={edit.choice.after}")
    return list(dict.fromkeys(options))


def _start(edit: Edit) -> tuple[str, ...]:
    """Give the edit's command up to the package. Edits with the same start share a command."""
    start = ["uv", "remove" if edit.choice.removed else "add"]
    if edit.old:
        start += edit.old.flags
    return tuple(start)


def _word(edit: Edit) -> str:
    if edit.choice.removed:
        return edit.choice.name
    if edit.old and edit.old.marker:
        return f"{edit.requirement}; {edit.old.marker}"
    return edit.requirement
