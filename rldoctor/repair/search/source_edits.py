"""Edits of the user's own code that follow a library's renames. They are tried in a trial, and never made for real."""

import ast
import builtins
import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import read_text
from rldoctor.matrices.lookup import removed_name
from rldoctor.model.failure import Failure
from rldoctor.readers.failures.absences import find_absence
from rldoctor.readers.project.layout import Layout
from rldoctor.repair.search.progress import fingerprint
from rldoctor.repair.search.trials import Trial, TrialRunner

_MOST_ROUNDS = 8
_DOTTED = re.compile(r"[A-Za-z_][\w.]*")


@dataclass(frozen=True)
class Patch:
    text: str  # for `git apply`, in the command's folder
    trial: Trial  # in which the edited code worked


def prove_patch(runner: TrialRunner, failed: Trial, folder: Path) -> Patch | None:
    """Edit what each failure names, until the command works or a failure is of another kind."""
    edits: dict[str, str] = {}
    trial, seen = failed, set[tuple[str, ...]]()
    while trial.failure and fingerprint(trial.failure) not in seen and len(seen) < _MOST_ROUNDS:
        seen.add(fingerprint(trial.failure))
        changed = _edits_for(trial.failure, folder, edits)
        if not changed:
            return None
        edits |= changed
        trial = runner.with_edits(failed, edits)
    return Patch(_as_diff(edits, folder), trial) if trial.works else None


def _edits_for(failure: Failure, folder: Path, earlier: dict[str, str]) -> dict[str, str]:
    absence = find_absence(failure)
    row = removed_name(absence[0].dotted) if absence else None
    changed = {}
    for file in Layout(folder).files:
        path = os.fspath(folder / file)
        before = earlier.get(path) or _source(path)
        if row and _DOTTED.fullmatch(row.replacement):
            after = renamed(before, row.name, row.replacement)
        elif "invalid index of a 0-dim tensor" in failure.summary:  # torch's own message prescribes this edit
            after = _with_item(before, path, failure)
        else:
            return {}
        if after != before:
            changed[path] = after
    return changed


def _source(path: str) -> str:
    """Give the text with its own line ends, or nothing for a file that a patch could not be sure to fit."""
    try:
        text = Path(path).read_bytes().decode()
        return text if path.endswith(".py") and read_text(Path(path)) else ""
    except (OSError, UnicodeError, UsageError):
        return ""


def _with_item(source: str, path: str, failure: Failure) -> str:
    """Elsewhere, .data[0] may be the first row of a real tensor, so only what the failing line indexes is changed."""
    for frame in failure.frames[-1:]:
        if os.path.basename(frame.file) == os.path.basename(path):
            for holder in re.findall(r"[\w.]+(?=\.data\[0\])", frame.code):
                source = re.sub(rf"(?<![\w.]){re.escape(holder)}\.data\[0\]", f"{holder}.item()", source)
    return source


def renamed(source: str, old: str, new: str) -> str:
    """Spell each use of the dotted name `old` as `new`, through the imports that the file already has."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return source
    modules = {}  # by the name under which each is imported
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                modules[alias.asname or top] = alias.name if alias.asname else top
    spelling = _spelling(new, modules)
    uses = []
    for node in ast.walk(tree):
        if spelling and isinstance(node, ast.Attribute) and node.lineno == node.end_lineno:
            head, _, rest = ast.unparse(node).partition(".")
            if f"{modules.get(head)}.{rest}" == old:
                uses.append((node.lineno - 1, node.col_offset, node.end_col_offset))
    lines = source.encode().splitlines(keepends=True)  # the offsets count bytes
    for number, start, end in sorted(uses, reverse=True):
        lines[number] = lines[number][:start] + str(spelling).encode() + lines[number][end:]
    return b"".join(lines).decode()


def _spelling(name: str, modules: dict[str, str]) -> str | None:
    if hasattr(builtins, name):
        return name
    for alias, module in sorted(modules.items(), key=lambda pair: -len(pair[1])):
        if name.startswith(f"{module}."):
            return alias + name.removeprefix(module)
    return None


def _as_diff(edits: dict[str, str], folder: Path) -> str:
    lines = []
    for path, after in edits.items():
        name = Path(path).relative_to(folder).as_posix()
        before_lines, after_lines = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (_source(path), after))
        for line in difflib.unified_diff(before_lines, after_lines, f"a/{name}", f"b/{name}"):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)
