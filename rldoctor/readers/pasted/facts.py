"""What a pasted report states. Whatever it leaves unsaid is None or empty."""

import re
from dataclasses import dataclass, field
from functools import cache

from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import Library, Release, table
from rldoctor.model.findings import Finding
from rldoctor.model.requirements import public
from rldoctor.model.snapshot import Accelerator, Gpu

VERSION = r"\d{1,10}(?:\.\d{1,10}){1,4}(?:[a-z.+-][\w.+-]{0,60})?"


@dataclass(frozen=True)
class Package:
    version: str
    conda_build: str | None = None  # None where nothing shows that conda installed it
    channel: str = ""

    @property
    def release(self) -> str:
        """The version without a tag such as +cu118, or the suffix that conda-forge gives to its rebuilds."""
        return re.sub(r"\.post\d+$", "", public(self.version))

    @property
    def tag(self) -> str:
        return self.version.partition("+")[2]


@dataclass(frozen=True)
class StatedBuild:
    accelerator: Accelerator
    cuda: str | None = None
    cudnn: str | None = None
    kernels: tuple[str, ...] = ()


@dataclass
class Facts:
    sources: list[str] = field(default_factory=list)  # what printed them, such as nvidia-smi
    system: str | None = None
    platform: str | None = None  # as sys.platform
    processor: str | None = None
    python: str | None = None
    driver: str | None = None
    driver_cuda: str | None = None
    gpus: list[Gpu] = field(default_factory=list)
    packages: dict[str, Package] = field(default_factory=dict)
    listed: set[str] = field(default_factory=set)  # the packages that an installer listed under exactly these names
    builds: dict[str, StatedBuild] = field(default_factory=dict)  # by framework
    sees_gpu: dict[str, bool] = field(default_factory=dict)  # by framework
    torch_did_not_import: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] | None = None  # only rldoctor's own report has these
    contradictions: list[str] = field(default_factory=list)  # sentences on what was left out, and why

    def find(self, name: str) -> str | None:
        """Return the name under which that package, or one that stands in for it, appears."""
        if name in self.packages:
            return name
        for stand_in in self.packages:
            if family(stand_in) == name:
                return stand_in
        return None


def is_known_library(name: str) -> bool:
    """Tell a package's name from any other word that a number follows, such as `loss`."""
    return family(name) in _known_libraries()


def is_exact(version: str) -> bool:
    """Tell whether a version has its patch number.

    People write 2.0 for 2.0.1, and rules that took them at their word would raise false alarms.
    """
    return bool(re.match(r"\d+\.\d+\.\d", version))


@cache
def _known_libraries() -> frozenset[str]:
    libraries = {row.distribution for row in table(Library)}
    released = {row.package for row in table(Release)}
    return frozenset(libraries | released)
