"""Names, versions and requirements, as Python's packaging writes them."""

import contextlib
import re
from collections.abc import Mapping
from functools import cache

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

_VALID_NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?")


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def public(version: str) -> str:
    """A version without the label of its build, such as +cu126."""
    return version.partition("+")[0]


def is_valid_name(name: str) -> bool:
    return bool(_VALID_NAME.fullmatch(name))


@cache
def parsed(text: str) -> Requirement | None:
    """Older wheels have specifiers such as `>=1.6.*` and `>=3.`, which installers still take."""
    for spelling in (text, re.sub(r"([<>]=?\s*\d+(?:\.\d+)*)(?:\.?\*|\.(?!\w))", r"\1", text)):
        with contextlib.suppress(InvalidRequirement, RecursionError):
            return Requirement(spelling)
    return None


def allows(specifier: str | SpecifierSet, version: str) -> bool:
    """True too where either can't be parsed: nothing is then known against it."""
    try:
        return SpecifierSet(str(specifier)).contains(Version(version), prereleases=True)
    except (InvalidSpecifier, InvalidVersion):
        return True


def covers(specifier: str, version: str) -> bool:
    """Whether a table row about `specifier` applies. False for a version that is unknown."""
    return not specifier or (version[:1].isdigit() and allows(specifier, version) and not allows("<0", version))


def applies(requirement: Requirement, markers: Mapping[str, str], extra: str = "") -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate({**markers, "extra": extra})
    except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion):
        return False


def bare(requirement: Requirement) -> str:
    """Without its marker or URL."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{normalised(requirement.name)}{extras}{requirement.specifier}"


def is_cuda_part(name: str) -> bool:
    """A wheel that is installed only because a framework's CUDA build asks for it."""
    return name.startswith(("nvidia-", "cuda-", "triton", "pytorch-triton"))
