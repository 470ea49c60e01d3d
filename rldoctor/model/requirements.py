"""Names, versions and requirements, as Python's packaging writes them."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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


def specifiers(text: str) -> SpecifierSet | None:
    """Read a range of versions such as `>=1.2,<2`, or give None if the text is not one."""
    is_a_range = not text.strip() or text.lstrip().startswith(("<", ">", "=", "!", "~"))
    requirement = parsed(f"any {text}") if is_a_range else None
    return requirement.specifier if requirement else None


def allows(specifier: str | SpecifierSet, version: str) -> bool:
    """Whether the version is in the range. Nothing is known against a version that is unknown, or is not a number.

    Raises InvalidSpecifier for a range that can't be read. Whoever reads a range from a file must check it first.
    """
    allowed = specifiers(specifier) if isinstance(specifier, str) else specifier
    if allowed is None:
        raise InvalidSpecifier(f"{specifier!r} is not a range of versions")
    try:
        return allowed.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return True


def covers(specifier: str, version: str) -> bool:
    """Whether a table row about `specifier` applies. False for a version that is unknown."""
    return not specifier or (is_version(version) and allows(specifier, version))


def is_version(text: str) -> bool:
    """Whether it is a number that can be compared. Old packages have versions such as `dev` and `1.0-custom`."""
    try:
        Version(text)
    except InvalidVersion:
        return False
    return text[:1].isdigit()


def applies(requirement: Requirement, markers: Mapping[str, str], extra: str = "") -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate({**markers, "extra": extra})
    except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion):
        return False


def bare(requirement: Requirement) -> str:
    """Without its marker or URL."""
    return f"{normalised(requirement.name)}{in_brackets(requirement.extras)}{requirement.specifier}"


def is_cuda_part(name: str) -> bool:
    """A wheel that is installed only because a framework's CUDA build asks for it."""
    return name.startswith(("nvidia-", "cuda-", "triton", "pytorch-triton"))


@dataclass(frozen=True)
class Dependency:
    """One requirement, whatever the format of the file that stated it.

    A reader's `Pin` adds how it is installed, a project's `Need` adds where it is stated and where it comes from, and
    a manager's `Declaration` adds how to change it.
    """

    name: str  # as an index spells it
    specifier: str = ""  # in pip's language, into which its reader has put conda's and Poetry's
    extras: tuple[str, ...] = ()  # sorted
    marker: str = ""
    conda: bool = False  # it names a conda package, which need not be a Python distribution

    @property
    def version(self) -> str | None:
        """The version, if the specifier allows exactly one."""
        found = re.search(r"(?:^|,)===?([^,*]+)(?:,|$)", self.specifier)
        return found[1] if found else None

    def applies(self, markers: Mapping[str, str]) -> bool:
        """Whether its marker holds for an interpreter."""
        condition = parsed(f"any; {self.marker}") if self.marker else None
        return not condition or applies(condition, markers)

    def __str__(self) -> str:
        return self.name + in_brackets(self.extras) + self.specifier


def sorted_extras(*groups: Iterable[str]) -> tuple[str, ...]:
    """Join these extras, in the order in which a Dependency holds them."""
    return tuple(sorted(set[str]().union(*groups)))


def in_brackets(extras: Iterable[str]) -> str:
    """Write extras as they stand after a name, such as `[atari,box2d]`."""
    names = ",".join(sorted(extras))
    return f"[{names}]" if names else ""
