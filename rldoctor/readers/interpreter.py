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
    """Returns the interpreter that is given, or that is in the given folder.

    Without one, it tries the activated environment, `.venv`, and then `python` on PATH.
    """
    if given is not None:
        return os.path.abspath(_given_python(given))
    found = _default_python()
    if not found:
        raise UsageError("found no Python to examine; name one with --python")
    return os.path.abspath(found)


def _given_python(given: str) -> str:
    path = os.path.expanduser(given)
    if os.path.isdir(path):
        found = _inside(path)
        if not found:
            raise UsageError(f"--python {given} holds no Python interpreter")
        return found
    if os.path.lexists(path):
        return path
    found = shutil.which(path)
    if not found:
        raise UsageError(f"--python {given} does not exist")
    return found


def _default_python() -> str | None:
    for folder in (os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), ".venv"):
        found = _inside(folder) if folder else None
        if found:
            return found
    return shutil.which("python") or shutil.which("python3")


def _inside(folder: str) -> str | None:
    for name in _INSIDE:
        path = os.path.join(folder, name)
        if os.path.lexists(path):
            return path
    return None


def describe(python: str) -> Interpreter:
    first = processes.run([python, probes.script("interpreter")], timeout=_START_SECONDS)
    if found := probes.results(first.stdout):
        return _interpreter(python, found[0])
    if first.status is not None:
        isolated = processes.run([python, "-E", probes.script("interpreter")], timeout=_START_SECONDS)
        if found := probes.results(isolated.stdout):
            return _interpreter(python, found[0], last_line(first.stderr) or first.ending)
        if old := _old_interpreter(python):
            return old
    if os.path.islink(python) and not os.path.exists(python):
        raise UsageError(f"{python} links to {os.path.realpath(python)}, which is gone; make the environment again")
    reason = last_line(first.stderr) or ("it is not Python" if first.ok else f"it {first.ending}")
    raise UsageError(f"{python} does not start as a Python interpreter: {reason}")


def _old_interpreter(python: str) -> Interpreter | None:
    """Describes a Python that is older than the 3.5 that the probes need. It returns None for anything else."""
    asked = "import sys; print('@%d.%d.%d ' % sys.version_info[:3] + sys.platform)"
    answer = last_line(processes.run([python, "-E", "-S", "-c", asked], timeout=_START_SECONDS).stdout)
    if not answer.startswith(("@2.", "@3.0.", "@3.1.", "@3.2.", "@3.3.", "@3.4.")):
        return None
    version, _, platform = answer[1:].partition(" ")
    return Interpreter(python, version, platform)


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
