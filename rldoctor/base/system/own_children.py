"""Running rldoctor's own command line in a child, and ending all that such a child has started."""

import contextlib
import sys
from collections.abc import Iterable

import psutil

# `-m rldoctor` would put the working folder first on the path, where a project's random.py would hide Python's.
_MAIN = "import sys; sys.path[:] = filter(None, sys.path); from rldoctor.cli.main import main; main()"
# If we were started so as to ignore PYTHONPATH, it is meant for the target alone.
PYTHON = (sys.executable, "-E") if sys.flags.ignore_environment else (sys.executable,)
RLDOCTOR = (*PYTHON, "-c", _MAIN)


def descendants(pid: int) -> list[psutil.Process]:
    """rldoctor starts its children in groups of their own, so a signal to its group does not reach them."""
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def kill_each(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
