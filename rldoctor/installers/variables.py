"""Variables that are saved in one environment. A .pth file sets them as its Python starts, however that is started."""

import ast
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import peek
from rldoctor.model.snapshot import Interpreter

VARIABLES_FILE = "rldoctor-variables.pth"
_HEADING = "# Written by rldoctor fix, in format 1. `rldoctor undo` takes it back.\n"
_LINE = re.compile(r"^import os; os\.environ\.setdefault(\('.*'\))$", re.MULTILINE)
_READ_BEFORE_PYTHON_STARTS = ("LD_", "DYLD_", "PYTHON")


def saved_variables(interpreter: Interpreter) -> dict[str, str]:
    if not interpreter.site:
        return {}
    text = peek(Path(interpreter.site[0], VARIABLES_FILE))
    heading = re.match(r"#.* in format (\d+)", text)
    if heading and heading[1] != "1":
        raise UsageError(f"{VARIABLES_FILE} in {interpreter.prefix} was written by a newer rldoctor; upgrade it")
    try:
        return dict(ast.literal_eval(pair) for pair in _LINE.findall(text))
    except (ValueError, SyntaxError):  # it was edited by hand
        return {}


def write_variables(path: Path, variables: Mapping[str, str]) -> None:
    """Write the .pth file that sets the variables. A value that the user's shell sets still wins."""
    lines = [f"import os; os.environ.setdefault{(name, value)!a}\n" for name, value in variables.items()]
    path.write_text(_HEADING + "".join(lines), encoding="ascii")


def can_be_saved(setting: str) -> bool:
    """Say whether the .pth file can make this setting. A variable that the user has set is theirs to change."""
    name, equals, _ = setting.partition("=")
    return bool(equals) and name not in os.environ and not name.startswith(_READ_BEFORE_PYTHON_STARTS)


def with_settings(variables: Mapping[str, str], settings: Iterable[str]) -> dict[str, str]:
    """Apply settings of the form NAME=value, or NAME to unset one."""
    changed = dict(variables)
    for setting in settings:
        name, equals, value = setting.partition("=")
        if equals:
            changed[name] = value
        else:
            changed.pop(name, None)
    return changed
