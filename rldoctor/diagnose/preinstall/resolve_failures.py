"""Why uv could not resolve, as one of three findings: a conflict, a failed build, or an index out of reach."""

import re
from dataclasses import replace

from rldoctor.base.text.wording import listed
from rldoctor.installers.uv_errors import BuildError, ConflictError, IndexUnavailableError, UvError
from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, Location, advice
from rldoctor.readers.specs.model import Pin

_OLDEST_PYTHON_OF_STRICT_PIP = (3, 8)


def finding_for(error: UvError, pins: list[Pin], python: str, *, is_faithful: bool, python_is_guessed: bool) -> Finding:
    """Turn uv's error into a finding.

    `is_faithful` says that builds ran with the described Python on the described system.
    """
    if isinstance(error, BuildError):
        finding = _failed_build(error, pins, is_faithful)
        rests_on_python = True
    elif isinstance(error, ConflictError):
        finding = _conflict(error, pins, python)
        rests_on_python = error.rests_on_python
    else:
        fix = "check the network, and the index that pip or uv is set to use; --offline keeps to the tables"
        title = "The index could not be asked" if isinstance(error, IndexUnavailableError) else "uv could not resolve"
        return Finding("error", title, error.reason, advice(fix), id="index-unreachable")
    if not (python_is_guessed and rests_on_python):
        return finding
    return replace(
        finding,
        severity="unknown",
        title=f"The file could not be resolved for Python {python}",
        cause=f"{finding.cause} That Python is a guess, since the file does not say which one it brings.",
        fix=advice("name that Python with --python-version"),
    )


def _failed_build(build: BuildError, pins: list[Pin], is_faithful: bool) -> Finding:
    cause = "It has no wheel for this Python and system, so it is built from source."
    cause += f" Its build stopped with: {build.last_error}"
    if not is_faithful:
        cause += " It was tried with this machine's Python and system, which may be the reason."
    named = [pin for pin in pins if pin.name == build.name]
    return Finding(
        "error" if is_faithful else "unknown",
        f"{build.requirement.replace('==', ' ')} fails to build",
        cause,
        advice(f"use a release of {build.name} that has a wheel, or first install what its build needs"),
        evidence=tuple(build.output.splitlines()[-30:]),
        packages=(build.name,),
        id="build-fails",
        location=(named or pins)[0].location,
    )


def _conflict(conflict: ConflictError, pins: list[Pin], python: str) -> Finding:
    named = [pin for pin in pins if pin.name in conflict.packages]
    where = (named or pins)[0].location
    if conflict.malformed_release:
        return _malformed(conflict.malformed_release, python, where)
    exact = {pin.name: str(pin) for pin in pins if pin.version}  # uv may widen a pin to a range of like releases
    sentences = conflict.absences
    for user, need in conflict.dependencies:
        name, *bounds = re.split("[=<>]", user)
        if bounds:
            sentences.append(f"{exact.get(name, user)} requires {need}.")
    # What a package with no wheel requires goes to uv beside the file's pins, so the proof cannot say whose it is.
    for first, second in conflict.opposed_requests:
        sentences.append(f"Both {first} and {second} are required.")
    sentences = list(dict.fromkeys(sentences))
    if len(sentences) > 4:
        sentences = [*sentences[:2], *sentences[-2:]]
    cause = " ".join([f"No set of releases meets {listed(map(str, named)) or 'these pins'}.", *sentences])
    fix = advice("loosen or change the pins that are named")
    title = "These cannot be installed together"
    return Finding("error", title, cause, fix, (conflict.proof[:2000],), id="unresolvable", location=where)


def _malformed(release: str, python: str, where: Location) -> Finding:
    cause = f"The requirements that {release} states are malformed. uv refuses it, and so does pip from 24.1 on."
    if numbers(python) < _OLDEST_PYTHON_OF_STRICT_PIP:
        cause += f" The pip of Python {python} is older and takes it, but only the tables could be used here."
        return Finding("unknown", "The file could not be resolved", cause, id="release-unknown", location=where)
    fix = advice("use a later release of it, or an older pip", "python -m pip install 'pip<24.1'")
    return Finding("error", f"{release} cannot be installed", cause, fix, id="unresolvable", location=where)
