"""conda's requirements ("match specs") as pins.

py-rattler reads these too, but its wheel of 27 MB would more than double the size of an offline bundle.
"""

import re
from dataclasses import dataclass, replace

from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.readers.specs.model import Pin, Spec, pin_of

_PYPI_NAMES = {"pytorch": "torch", "pytorch-gpu": "torch", "pytorch-cpu": "torch", "matplotlib-base": "matplotlib"}
_FRAMEWORKS = ("torch", "jax", "jaxlib", "tensorflow", "tensorflow-gpu", "tensorflow-cpu")
_ARCHIVE = re.compile(r"(?:.*/)?([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#.*)?")
_MATCH_SPEC = re.compile(
    r"""
    (?:\S+::)?  # the channel
    (?P<name>\w[\w.-]*) \ ?
    (?: (?P<version>[=<>!~]*[\w*][^\s\[]*?) (?: (?<=[\w*])[=\ ] (?P<build>[\w.*+]+) )? )? \ ?
    (?:\[(?P<keys>.*)\])?
    """,
    re.VERBOSE,
)
_MOST_CHARACTERS = 500


@dataclass(frozen=True)
class MatchSpec:
    name: str
    specifier: str  # in pip's language
    build: str
    written: str
    location: Location


def match_spec(text: str, where: Location) -> MatchSpec | None:
    if len(text) > _MOST_CHARACTERS:
        return None
    if archive := _ARCHIVE.fullmatch(text):
        return MatchSpec(archive[1], _specifier(archive[2], exact=True) or "", archive[3], text, where)
    tidy = re.sub(r" ?([<>=!~,|]+) ?", r"\1", " ".join(text.lower().split()))
    found = _MATCH_SPEC.fullmatch(tidy)
    if not found:
        return None
    keys = dict(re.findall(r"""(\w+)=['"]?((?<=['"])[^'"]*|[^,'"]*)""", found["keys"] or ""))
    version, build = keys.get("version") or found["version"] or "", keys.get("build") or found["build"] or ""
    specifier = _specifier(version, exact=bool(found["build"]))
    return None if specifier is None else MatchSpec(found["name"], specifier, build, text, where)


def _specifier(version: str, *, exact: bool) -> str | None:
    """Of alternatives, the last is taken, since it is usually the newest and the solver prefers that."""
    clauses = []
    for clause in filter(None, version.rpartition("|")[2].split(",")):
        found = re.fullmatch(r"(==|=|[<>!~]=|[<>]|)(\w[\w.!+]*?)?(\.?\*)?", clause)
        if not found:
            return None
        operator, number, star = found.groups()
        if not number:
            continue
        if operator in ("", "=", "=="):
            # To conda, =1.2 means any 1.2.x.
            is_series = star or (operator != "==" and not exact and number.count(".") < 2)
            clauses.append(f"=={number}.*" if is_series and number.count(".") < 2 else f"=={number}")
        else:
            clauses.append(operator + number + (".*" if star and operator == "!=" else ""))
    return ",".join(clauses)


def conda_spec(requirements: list[MatchSpec]) -> Spec:
    """What one conda install of these gives."""
    spec, torch_variant = Spec(), _torch_variant(requirements)
    names = {each.name for each in requirements}
    for each in requirements:
        if each.name == "python":
            version = re.fullmatch(r"==(\d\.\d+(?:\.\d+)?)(\.\*)?", each.specifier)
            spec.python, spec.brings_python = version[1] if version else each.specifier or None, True
            continue
        # With conda these two are one install: the first only chooses the build of the second.
        if each.name == "tensorflow" and names & {"tensorflow-gpu", "tensorflow-cpu"}:
            continue
        name = _PYPI_NAMES.get(each.name, each.name)
        # Libraries have names and versions that PyPI would not take, such as _openmp_mutex and jpeg 9e.
        pin = pin_of(name + each.specifier, each.location) or Pin(normalised(name).strip("-"), location=each.location)
        variant = torch_variant if name == "torch" else "conda" if name in _FRAMEWORKS else None
        spec.pins.append(replace(pin, conda=True, match_spec=each.written, variant=variant))
    return spec


def _torch_variant(requirements: list[MatchSpec]) -> str:
    """torch's own build string is the best evidence, and after it the packages that steer the solver."""
    for each in sorted(requirements, key=lambda each: _PYPI_NAMES.get(each.name) != "torch"):
        is_torch = _PYPI_NAMES.get(each.name) == "torch"
        if each.name in ("cpuonly", "pytorch-cpu") or (is_torch and "cpu" in each.build):
            return "cpu"
        if is_torch and (cuda := re.search(r"cuda(\d+)\.(\d)|cuda(\d+)(\d)", each.build)):
            return "cu" + "".join(filter(None, cuda.groups()))
        if each.name in ("pytorch-cuda", "cudatoolkit") and (cuda := re.match(r"==(\d+)\.(\d)", each.specifier)):
            return f"cu{cuda[1]}{cuda[2]}"
    return "conda"
