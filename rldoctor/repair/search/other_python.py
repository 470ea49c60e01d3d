"""Trying the command on another Python, with the same releases wherever that Python has them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from rldoctor.base.system.debug import debug
from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.diagnose.trial.running import StandIn, run_trial
from rldoctor.installers.pip import Pip
from rldoctor.installers.pythons import Python, PythonSupply
from rldoctor.installers.resolver import Query, Target, resolve
from rldoctor.installers.source_archives import with_old_tools
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import BuildError, ConflictError
from rldoctor.matrices.lookup import numbers
from rldoctor.model.failure import Command, Run
from rldoctor.model.packages import Packages
from rldoctor.model.pythons import every_python
from rldoctor.model.requirements import public
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.failures.python_version import wanted_python
from rldoctor.readers.interpreter import describe, find_python
from rldoctor.repair.search.moves import is_movable

_MOST_PYTHONS = 3


@dataclass(frozen=True)
class OtherPython:
    minor: str
    pins: list[str]  # the releases of the packages that the command imported
    run: Run


def find_working_python(
    snapshot: Snapshot, failed: Run, command: Command, folder: Path, say: Callable[[str], None]
) -> OtherPython | None:
    """Find another Python on which the command works.

    Go on to the next one, nearest first, for as long as the failure points the same way.
    """
    wanted = wanted_python(failed.failure) if failed.failure else None
    minors = _nearest_minors(snapshot.interpreter.minor, wanted)
    for python in PythonSupply(say).each(minors[:_MOST_PYTHONS]):
        say(f"trying Python {python.minor}")
        try:
            tried = _try(python, snapshot, failed, command, folder / f"python{python.minor}")
        except (ConflictError, BuildError) as error:
            debug(f"the packages can't be had for Python {python.minor}: {error.reason}")
            continue
        if not tried.run.failure:
            return tried
        if wanted_python(tried.run.failure) != wanted:
            break
    return None


def _nearest_minors(own_minor: str, wanted: str | None) -> list[str]:
    """List the "older" or the "newer" minor releases of Python, nearest first."""
    own = numbers(own_minor)
    if wanted == "older":
        older = [minor for minor in every_python() if numbers(minor) < own]
        return sorted(older, key=numbers, reverse=True)
    if wanted == "newer":
        newer = [minor for minor in every_python() if numbers(minor) > own]
        return sorted(newer, key=numbers)
    return []


def _try(python: Python, snapshot: Snapshot, failed: Run, command: Command, prefix: Path) -> OtherPython:
    original = snapshot.interpreter
    packages = Packages.of(snapshot)
    installed = {name: found for name, found in packages.by_name.items() if is_movable(found)}
    run_uv(["venv", "--no-project", f"--python={python.executable}", str(prefix)])
    interpreter = describe(find_python(str(prefix)))
    target = Target(interpreter.executable, original.prefix)
    same_releases = [f"{name}=={public(found.version)}" for name, found in installed.items()]
    query = Query(list(installed), preferences=same_releases)
    lock = with_old_tools(lambda: resolve(query, target), target)
    Pip(interpreter.executable, exact=list(lock.lines.values()), prefix=original.prefix).run(lambda text: None)

    words = tuple(interpreter.executable if word == original.executable else word for word in command.words)
    distributions = [found.facts for found in read_distributions(interpreter, [])]
    stand_in = StandIn(original, {original.prefix: interpreter.prefix})
    redirected = replace(command, words=words, earlier_failure=failed)
    run = run_trial(redirected, interpreter, distributions, stand_in=stand_in)
    pins = [lock.lines[name] for name in run.imported if name in lock.lines]
    return OtherPython(python.minor, pins, run)
