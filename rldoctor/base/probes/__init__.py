"""Scripts that run in child processes, where a crash or a hang can't take the doctor with it.

All but this file run on Python 3.5, so they use no f-strings and no variable annotations. Each prints its results as
Python literals after MARK, because the child's start-up code may print too.
"""

import ast
import contextlib
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

MARK = "@rldoctor-probe "
STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
OBSERVER_FOLDER = os.path.join(os.path.dirname(STARTUP_FOLDER), "observer")
OBSERVER_HOOK_FILE = "rldoctor-observer.pth"
_PARSING = threading.Lock()  # in Python 3.11.5 to 3.12.1, two threads that parse at once can raise SystemError


def script(name: str) -> str:
    return os.path.join(os.path.dirname(__file__), f"{name}.py")


def with_observer(variables: Mapping[str, str], records: Path) -> dict[str, str]:
    """Give the variables under which every Python loads the observer. Its settings must be in `records`."""
    path = os.pathsep.join(filter(None, [STARTUP_FOLDER, variables.get("PYTHONPATH")]))
    return {**variables, "PYTHONPATH": path, "RLDOCTOR_OBSERVER": str(records)}


def observer_hook() -> str:
    """Give a line for a .pth file that loads the observer too, even where a launcher has replaced PYTHONPATH."""
    file = os.path.join(STARTUP_FOLDER, "sitecustomize.py")
    code = f"with open({file!a}) as file: exec(compile(file.read(), __file__, 'exec'))"
    return f"import sys; exec({code!a}, dict(__name__='hook', __file__={file!a}))\n"


def results(output: str) -> list[dict[str, Any]]:
    found = []
    for line in output.splitlines():
        if line.startswith(MARK):
            with contextlib.suppress(ValueError, SyntaxError):  # cut short by the child's end
                found.append(literal(line[len(MARK) :]))
    return found


def literal(text: str) -> Any:
    with _PARSING:
        return ast.literal_eval(text)
