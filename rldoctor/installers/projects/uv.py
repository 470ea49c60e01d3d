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
        """The user's own uv writes a lock that it can read again."""
        return shutil.which("uv") or uv.executable()

    def declarations(self) -> list[Declaration]:
        pyproject = read_manifest(self.folder / "pyproject.toml")
        older = pyproject.get("tool", {}).get("uv", {}).get("dev-dependencies", [])
        development = (each for text in older for each in declaration_of(text, "--dev"))
        return [*standard_declarations(pyproject, extra="--optional", group="--group"), *development]

    def commands(self) -> list[list[str]]:
        """Only the last command locks, since the edits may not resolve one at a time."""
        edits, words = self.edits(), defaultdict[tuple[str, ...], list[str]](list)
        for edit in edits:
            words[_start(edit)].append(_word(edit))
        commands = [[*start, *each] for start, each in words.items()]
        if not commands or not (self.folder / "uv.lock").exists():
            return [[*command, "--frozen"] for command in commands]
        ranges = (edit.choice for edit in edits if edit.choice.after and not edit.specifier.startswith("=="))
        proved = dict.fromkeys(f"--upgrade-package={choice.name}=={choice.after}" for choice in ranges)
        return [*([*command, "--frozen"] for command in commands[:-1]), [*commands[-1], *proved]]

    def run(self, say: Say) -> None:
        self._add_explicit_sources()
        for _, *arguments in self.commands():
            say(f"running uv {arguments[0]}")
            quietly = [] if "--frozen" in arguments else ["--no-sync"]
            command = [self.executable(), *arguments, *quietly, f"--python={self.interpreter.executable}"]
            run_command(command, folder=os.fspath(self.folder), variables={"NO_COLOR": "1"})

    def _add_explicit_sources(self) -> None:
        """`uv add --index` would let PyTorch's index serve every package, and it holds stale copies of many."""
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
            name = known[0] if known else f"pytorch-{url.rpartition('/')[2]}"
            if not known:
                listed.append({"name": name, "url": url, "explicit": True})
            source = tomlkit.inline_table()
            source["index"] = name
            settings.setdefault("sources", tomlkit.table())[package] = source
        write_bytes(path, tomlkit.dumps(document).encode())


def _start(edit: Edit) -> tuple[str, ...]:
    return ("uv", "remove" if edit.choice.removed else "add", *(edit.old.flags if edit.old else ()))


def _word(edit: Edit) -> str:
    if edit.choice.removed:
        return edit.choice.name
    return f"{edit.requirement}; {edit.old.marker}" if edit.old and edit.old.marker else edit.requirement
