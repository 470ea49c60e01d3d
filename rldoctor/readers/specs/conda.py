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
# The path or URL of a package's file, which is named NAME-VERSION-BUILD.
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
    version = keys.get("version") or found["version"] or ""
    build = keys.get("build") or found["build"] or ""
    specifier = _specifier(version, exact=bool(found["build"]))
    if specifier is None:
        return None
    return MatchSpec(found["name"], specifier, build, text, where)


def _specifier(version: str, *, exact: bool) -> str | None:
    """Puts conda's version into pip's language, or returns None if it can't be read.

    Of alternatives, the last is taken, since it is usually the newest and the solver prefers that.
    """
    last_alternative = version.rpartition("|")[2]
    clauses = []
    for clause in last_alternative.split(","):
        found = re.fullmatch(r"(==|=|[<>!~]=|[<>]|)(\w[\w.!+]*?)?(\.?\*)?", clause)
        if not found:
            return None
        operator, number, star = found.groups()
        if not number:
            continue
        if operator in ("", "=", "=="):
            # To conda, =1.2 means any 1.2.x.
            is_loose = star or (operator != "==" and not exact)
            if is_loose and number.count(".") < 2:
                clauses.append(f"=={number}.*")
            else:
                clauses.append(f"=={number}")
        elif operator == "!=" and star:
            clauses.append(f"!={number}.*")
        else:
            clauses.append(operator + number)
    return ",".join(clauses)


def conda_spec(requirements: list[MatchSpec]) -> Spec:
    """Returns what one conda install of these gives."""
    spec = Spec()
    torch_variant = _torch_variant(requirements)
    names = {requirement.name for requirement in requirements}
    for requirement in requirements:
        if requirement.name == "python":
            spec.python = _python_version(requirement.specifier)
            spec.brings_python = True
            continue
        # With conda these two are one install: the first only chooses the build of the second.
        if requirement.name == "tensorflow" and names & {"tensorflow-gpu", "tensorflow-cpu"}:
            continue
        spec.pins.append(_conda_pin(requirement, torch_variant))
    return spec


def _python_version(specifier: str) -> str | None:
    """Returns the version that the specifier names, or else the specifier itself, if there is one."""
    version = re.fullmatch(r"==(\d\.\d+(?:\.\d+)?)(\.\*)?", specifier)
    if version:
        return version[1]
    return specifier or None


def _conda_pin(requirement: MatchSpec, torch_variant: str) -> Pin:
    name = _PYPI_NAMES.get(requirement.name, requirement.name)
    pin = pin_of(name + requirement.specifier, requirement.location)
    if pin is None:
        # Libraries have names and versions that PyPI would not take, such as _openmp_mutex and jpeg 9e.
        pin = Pin(normalised(name).strip("-"), location=requirement.location)
    variant = None
    if name == "torch":
        variant = torch_variant
    elif name in _FRAMEWORKS:
        variant = "conda"
    return replace(pin, conda=True, match_spec=requirement.written, variant=variant)


def _torch_variant(requirements: list[MatchSpec]) -> str:
    """Names the build of torch that conda would install.

    torch's own build string is the best evidence, and after it the packages that steer the solver.
    """
    torch_first = sorted(requirements, key=lambda requirement: _PYPI_NAMES.get(requirement.name) != "torch")
    for requirement in torch_first:
        if requirement.name in ("cpuonly", "pytorch-cpu"):
            return "cpu"
        if _PYPI_NAMES.get(requirement.name) == "torch":
            if "cpu" in requirement.build:
                return "cpu"
            cuda = re.search(r"cuda(\d+)\.(\d)|cuda(\d+)(\d)", requirement.build)  # cuda11.8 or cuda118
            if cuda:
                return "cu" + "".join(cuda.groups(default=""))
        elif requirement.name in ("pytorch-cuda", "cudatoolkit"):
            cuda = re.match(r"==(\d+)\.(\d)", requirement.specifier)
            if cuda:
                return f"cu{cuda[1]}{cuda[2]}"
    return "conda"
