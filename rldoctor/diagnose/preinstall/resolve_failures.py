"""Why uv could not resolve, as one of three findings: a conflict, a failed build, or an index out of reach."""

import re
from dataclasses import replace

from rldoctor.base.text.wording import listed
from rldoctor.installers.source_archives import failed_build
from rldoctor.installers.uv import UvError
from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, Location, advice
from rldoctor.readers.specs.model import Pin

_REFUSED = re.compile(r"could not be queried|lack of valid authentication|network (was|is) disabled|\b40[13] ")
_TEMPORARY = re.compile(r"\S*(?:rldoctor-\w+|[/\\]\.tmp\w+|sdists-v\d+)\S*")
_LAST_ERROR = re.compile(r"^[ \t]*((?:[\w.]*(?:Error|Exception)\b|error\b).*)", re.MULTILINE)
_ABOUT_PYTHON = re.compile(r"\bPython\b")  # uv names it where a wheel's tag or a Requires-Python does not fit
_OLDEST_PYTHON_OF_STRICT_PIP = (3, 8)
_PLAIN_WORDS = {
    r"(\S+) was not found in the (?:package registry|provided package locations)": "The index has no package named {}.",
    r"there is no version of (\S*[^\s,])": "The index does not have {}.",
    r"(\S+) has no (?:usable )?wheels": "{} has no wheel for this Python and system.",
}


def told(error: UvError, pins: list[Pin], python: str, *, is_faithful: bool, python_is_guessed: bool) -> Finding:
    """`is_faithful` says that builds ran with the described Python on the described system."""
    finding = _failure(error, pins, python, is_faithful)
    rests_on_python = finding.id == "build-fails" or _ABOUT_PYTHON.search(" ".join(finding.evidence))
    if not (python_is_guessed and rests_on_python):
        return finding
    return replace(
        finding,
        severity="unknown",
        title=f"The file could not be resolved for Python {python}",
        cause=f"{finding.cause} That Python is a guess, since the file does not say which one it brings.",
        fix=advice("name that Python with --python-version"),
    )


def _failure(error: UvError, pins: list[Pin], python: str, is_faithful: bool) -> Finding:
    message = _TEMPORARY.sub("a temporary file", str(error))
    if build := failed_build(error):
        release, name = build.requirement, build.name
        reasons = _LAST_ERROR.findall(message.partition("\nhint:")[0])[1:]
        why = f"Its build stopped with: {reasons[-1][:300]}" if reasons else _causes(message)
        doubt = "" if is_faithful else " It was tried with this machine's Python and system, which may be the reason."
        return Finding(
            "error" if is_faithful else "unknown",
            f"{release.replace('==', ' ')} fails to build",
            f"It has no wheel for this Python and system, so it is built from source. {why}{doubt}",
            advice(f"use a release of {name} that has a wheel, or first install what its build needs"),
            evidence=tuple(message.splitlines()[-30:]),
            packages=(name,),
            id="build-fails",
            location=_line_of(message, pins),
        )
    if not error.unsatisfiable or _REFUSED.search(message):
        return Finding(
            "unknown",
            "The index could not be asked",
            f"Only the tables were used. {_causes(message)}",
            advice("check the network, and the index that pip or uv is set to use"),
            id="index-unreachable",
        )
    proof = " ".join(message.partition("\nhint:")[0].partition("No solution found")[2].split())
    if malformed := re.search(r"(\S+) has invalid metadata", proof):
        return _malformed(malformed[1], python, _line_of(proof, pins))
    return Finding(
        "error",
        "These cannot be installed together",
        _conflict(proof, pins),
        advice("loosen or change the pins that are named"),
        evidence=(proof.partition("cause: ")[2][:2000] or proof[:2000],),
        id="unresolvable",
        location=_line_of(proof, pins),
    )


def _malformed(release: str, python: str, where: Location) -> Finding:
    cause = f"The requirements that {release} states are malformed. uv refuses it, and so does pip from 24.1 on."
    if numbers(python) < _OLDEST_PYTHON_OF_STRICT_PIP:
        cause += f" The pip of Python {python} is older and takes it, but only the tables could be used here."
        return Finding("unknown", "The file could not be resolved", cause, id="release-unknown", location=where)
    fix = advice("use a later release of it, or an older pip", "python -m pip install 'pip<24.1'")
    return Finding("error", f"{release} cannot be installed", cause, fix, id="unresolvable", location=where)


def _causes(message: str) -> str:
    """uv lists the causes from the outermost to the innermost."""
    lines = [line.strip() for line in message.splitlines() if line.strip() and not line.startswith("warning")]
    causes = [re.sub(r"^\W*(error|cause|hint): ", "", line) for line in lines]
    return ": ".join(dict.fromkeys([*causes[:1], *causes[-1:]]))[:400]


def _conflict(proof: str, pins: list[Pin]) -> str:
    sentences = [plain.format(name) for pattern, plain in _PLAIN_WORDS.items() for name in re.findall(pattern, proof)]
    needs = re.findall(r"(\S+?) depends? on (?!one of)(\S+?)[,.]?(?: |$)", proof)
    exact = {pin.name: str(pin) for pin in pins if pin.version}  # uv may widen a pin to a range of like releases
    versioned = [
        (exact.get(re.split("[=<>]", user)[0], user), need) for user, need in needs if re.search("[=<>]", user)
    ]
    sentences += [f"{user} requires {need}." for user, need in versioned]
    sentences = list(dict.fromkeys(sentences))
    asked = [str(pin) for pin in _named(proof, pins)]
    opening = f"No set of releases meets {listed(asked)}." if asked else "No set of releases meets these pins."
    return " ".join([opening, *(sentences if len(sentences) <= 4 else [*sentences[:2], *sentences[-2:]])])


def _named(message: str, pins: list[Pin]) -> list[Pin]:
    words = set(re.findall(r"[a-z0-9][a-z0-9-]*", message))
    return [pin for pin in pins if pin.name in words]


def _line_of(message: str, pins: list[Pin]) -> Location:
    return (_named(message, pins) or pins)[0].location
