"""Edits of the user's own code that follow a library's renames. They are tried in a trial, and never made for real."""

import ast
import builtins
import difflib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rldoctor.base.probes.notebook import code_of
from rldoctor.base.text.python_source import parse_python
from rldoctor.matrices.lookup import removed_name
from rldoctor.model.failure import Failure
from rldoctor.readers.failures.absences import find_absence
from rldoctor.readers.project.layout import Layout
from rldoctor.repair.search.progress import Progress, compare, fingerprint
from rldoctor.repair.search.trials import Trial, TrialRunner

_MOST_ROUNDS = 8
_HOLDER_OF_DATA = r"[\w.]+(?=\.data\[0\])"  # the `loss` of `loss.data[0]`
# A call such as `.max(1)[1]` or `.argmax()`
_REDUCTION = r"\.(?:max|min)\([^()\n]*\)\[[01]\]|\.(?:argmax|argmin|multinomial|sample)\([^()\n]*\)"
_DOTTED = re.compile(r"[A-Za-z_][\w.]*")


@dataclass(frozen=True)
class Patch:
    text: str  # for `git apply`, in the command's folder
    trial: Trial  # in which the edited code worked, or trained until it met a later fault


def prove_patch(runner: TrialRunner, failed: Trial, folder: Path) -> Patch | None:
    """Edit what each failure names, until the command works or a failure is of another kind."""
    edits: dict[str, str] = {}
    seen: set[tuple[str, ...]] = set()
    trial = failed
    while trial.failure and fingerprint(trial.failure) not in seen and len(seen) < _MOST_ROUNDS:
        seen.add(fingerprint(trial.failure))
        changed = _edits_for(trial.failure, folder, edits)
        if not changed:
            break
        edits |= changed
        trial = runner.with_edits(failed, edits)
    if trial.works or _has_trained_past(failed, trial):
        return Patch(_as_diff(edits, folder), trial)
    return None


def _has_trained_past(failed: Trial, edited: Trial) -> bool:
    """Whether the edit ended the failure, and the program trained until it met another fault further on."""
    assert failed.failure
    assert failed.run
    assert edited.failure
    assert edited.run
    has_trained = (edited.run.updates or 0) > (failed.run.updates or 0)
    return has_trained and compare(failed.failure, edited.failure) is Progress.LATER


def _edits_for(failure: Failure, folder: Path, earlier: dict[str, str]) -> dict[str, str]:
    """Give the new text of each file that the failure calls for a change in."""
    edit = _edit_for(failure)
    if not edit:
        return {}
    changed = {}
    for file in Layout(folder).files:
        path = os.fspath(folder / file)
        before = earlier.get(path) or _source(path)
        if not path.endswith(".ipynb"):
            after = edit(before)
        elif _is_run(path, failure, folder):
            after = _in_notebook(before, edit)
        else:
            continue
        if after != before:
            changed[path] = after
    return changed


def _is_run(notebook: str, failure: Failure, folder: Path) -> bool:
    """Return whether the failed command names this notebook.

    A module may be imported at any time, but another notebook is another program, which no trial has proved.
    """
    return any(os.path.normpath(folder / word) == notebook for word in failure.command)


def _edit_for(failure: Failure) -> Callable[[str], str] | None:
    absence = find_absence(failure)
    row = removed_name(absence[0].dotted) if absence else None
    if row and _DOTTED.fullmatch(row.replacement):
        return partial(renamed, old=row.name, new=row.replacement)
    # Until torch 0.4, `.data[0]` gave a number. Now it raises, with a message that prescribes `.item()`.
    if "invalid index of a 0-dim tensor" in failure.summary and failure.frames:
        return partial(_with_item, holders=re.findall(_HOLDER_OF_DATA, failure.frames[-1].code))
    # Or it gives a tensor, which fails wherever a number was wanted, and so shows no line to change.
    if "torch.Tensor" in failure.summary:
        return _with_item_after_reductions
    return None


def _source(path: str) -> str:
    """Give the text with its own line ends, or nothing for a file that a patch could not be sure to fit."""
    try:
        return Path(path).read_bytes().decode()
    except (OSError, UnicodeError):
        return ""


def _in_notebook(text: str, edit: Callable[[str], str]) -> str:
    """Edit the notebook's code as one program, and put each changed line back without touching the rest of its file."""
    try:
        code = code_of(text)
    except ValueError:
        return text
    for old, new in zip(code.split("\n"), edit(code).split("\n"), strict=True):
        if old == new:
            continue
        # Jupyter keeps each line of a cell as one string, which ends in a line break unless it is the last.
        for end in ("\n", ""):
            text = text.replace(json.dumps(old + end, ensure_ascii=False), json.dumps(new + end, ensure_ascii=False))
    return text


def _with_item(source: str, holders: list[str]) -> str:
    """Change `.data[0]` to `.item()` on what the failing line indexes.

    Elsewhere, .data[0] may be the first row of a real tensor.
    """
    for holder in holders:
        source = re.sub(rf"(?<![\w.]){re.escape(holder)}\.data\[0\]", f"{holder}.item()", source)
    return source


def _with_item_after_reductions(source: str) -> str:
    """Change `q.max(1)[1].data[0]`, the way in which agents of that time picked their action."""
    return re.sub(rf"({_REDUCTION})\.data\[0\]", r"\1.item()", source)


def renamed(source: str, old: str, new: str) -> str:
    """Spell each use of the dotted name `old` as `new`, through the imports that the file already has."""
    try:
        tree = parse_python(source)
    except (SyntaxError, ValueError):
        return source
    modules = _imported_modules(tree)
    spelling = _spelling(new, modules)
    if not spelling:
        return source
    uses = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.lineno == node.end_lineno:
            head, _, rest = ast.unparse(node).partition(".")
            if f"{modules.get(head)}.{rest}" == old:
                uses.append((node.lineno - 1, node.col_offset, node.end_col_offset))
    lines = source.encode().splitlines(keepends=True)  # the offsets count bytes
    for number, start, end in sorted(uses, reverse=True):
        lines[number] = lines[number][:start] + spelling.encode() + lines[number][end:]
    return b"".join(lines).decode()


def _imported_modules(tree: ast.AST) -> dict[str, str]:
    """Return the modules of the file's `import` statements, by the name under which each is imported."""
    modules = {}
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import):
            continue
        for alias in node.names:
            if alias.asname:
                modules[alias.asname] = alias.name
            else:
                top = alias.name.partition(".")[0]
                modules[top] = top
    return modules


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
        before = _source(path)
        for line in difflib.unified_diff(_lines(before), _lines(after), f"a/{name}", f"b/{name}"):
            lines.append(line)
            if not line.endswith("\n"):
                lines.append("\n\\ No newline at end of file\n")
    return "".join(lines)


def _lines(text: str) -> list[str]:
    """Split the text after each line feed and nowhere else, as git does."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)
