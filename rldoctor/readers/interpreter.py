"""Finding the interpreter to examine, and asking it about itself."""

import os
import shutil
import sys
from typing import Any

from rldoctor.base import probes
from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.base.text.wording import last_line
from rldoctor.model.markers import marker_environment
from rldoctor.model.snapshot import Interpreter

_START_SECONDS = 20
_INSIDE = ("python.exe", "Scripts/python.exe") if sys.platform == "win32" else ("bin/python", "bin/python3")


def find_python(given: str | None) -> str:
    """The given interpreter or folder; else the activated environment, `.venv`, then `python` on PATH."""
    if given is not None:
        path = os.path.expanduser(given)
        if os.path.isdir(path):
            found = _inside(path)
        else:
            found = path if os.path.lexists(path) else shutil.which(path)
        if not found:
            problem = "holds no Python interpreter" if os.path.isdir(path) else "does not exist"
            raise UsageError(f"--python {given} {problem}")
        return os.path.abspath(found)
    folders = filter(None, [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), ".venv"])
    found = next(filter(None, [*map(_inside, folders), shutil.which("python"), shutil.which("python3")]), None)
    if not found:
        raise UsageError("found no Python to examine; name one with --python")
    return os.path.abspath(found)


def _inside(folder: str) -> str | None:
    return next(filter(os.path.lexists, (os.path.join(folder, name) for name in _INSIDE)), None)


def describe(python: str) -> Interpreter:
    first = processes.run([python, probes.script("interpreter")], timeout=_START_SECONDS)
    if found := probes.results(first.stdout):
        return _interpreter(python, found[0])
    if first.status is not None:
        isolated = processes.run([python, "-E", probes.script("interpreter")], timeout=_START_SECONDS)
        if found := probes.results(isolated.stdout):
            return _interpreter(python, found[0], last_line(first.stderr) or first.ending)
        asked = "import sys; print('@%d.%d.%d ' % sys.version_info[:3] + sys.platform)"
        answer = last_line(processes.run([python, "-E", "-S", "-c", asked], timeout=_START_SECONDS).stdout)
        if answer.startswith(("@2.", "@3.0.", "@3.1.", "@3.2.", "@3.3.", "@3.4.")):
            version, _, platform = answer[1:].partition(" ")
            return Interpreter(python, version, platform)
    if os.path.islink(python) and not os.path.exists(python):
        raise UsageError(f"{python} links to {os.path.realpath(python)}, which is gone; make the environment again")
    reason = last_line(first.stderr) or ("it is not Python" if first.ok else f"it {first.ending}")
    raise UsageError(f"{python} does not start as a Python interpreter: {reason}")


def _interpreter(python: str, facts: dict[str, Any], startup_fault: str | None = None) -> Interpreter:
    markers = marker_environment(facts["version"], facts["platform"], facts.pop("machine"), facts.pop("implementation"))
    interpreter = Interpreter(python, markers=markers, startup_fault=startup_fault, **facts)
    if os.path.isdir(os.path.join(interpreter.prefix, "conda-meta")):
        interpreter.kind = "conda"
    elif interpreter.prefix != interpreter.base_prefix:
        interpreter.kind = "venv"
    else:
        interpreter.externally_managed = os.path.exists(os.path.join(interpreter.stdlib, "EXTERNALLY-MANAGED"))
    return interpreter
