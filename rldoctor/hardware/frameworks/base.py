"""What a framework's module provides, and what it is given to work with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from rldoctor.model.findings import Fix, Remedy
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Build, Distribution, Driver, Interpreter, Snapshot


class Files(Protocol):
    """An installed distribution, with the files that it owns."""

    facts: Distribution

    def path(self, relative: str) -> str: ...

    def paths_ending(self, *endings: str) -> list[str]: ...

    def binary(self, *beginnings: str) -> str | None:
        """Find the first compiled file whose name begins with one of these."""


class Installation(Protocol):
    """An environment on disk."""

    interpreter: Interpreter
    present: Mapping[str, Files]  # by family, so `tensorflow` also finds tensorflow-gpu

    def kernels(self, *binaries: str | None) -> list[str]:
        """List the GPUs that the first of these files with any kernels was compiled for."""


class Setting(Protocol):
    """The machine and the packages that a build has to suit. A rule's `Case` is one."""

    snapshot: Snapshot
    python: Interpreter
    driver: Driver
    packages: Packages

    @property
    def capabilities(self) -> list[int]: ...


@dataclass(frozen=True)
class Order:
    """How a file asks for a framework, apart from its release."""

    extras: frozenset[str] = frozenset()
    variant: str | None = None  # one of PyTorch's indexes, such as cu126, or "conda"


@dataclass
class Linkage:
    """A build, and how it reaches its CUDA libraries."""

    build: Build
    holder: Distribution  # the one whose binaries use the GPU
    caller: str | None = None  # the binary that links to the libraries or asks for them
    libraries: tuple[str, ...] = ()  # those that it asks for by name
    loader_source: str = ""  # Python code that loads the wheels' copies first
    sonames: dict[str, str] = field(default_factory=dict)  # the version in a library's name, where the build says


@dataclass(frozen=True)
class Way:
    """A remedy, with the words that a report uses for it."""

    summary: str
    remedy: Remedy


class Framework(ABC):
    name: str
    without_cuda = "is a CPU-only build"  # how a report says that a build cannot use NVIDIA's cards
    always_compiles = False  # it compiles its kernels as it runs, so PTX is no slower for it

    @abstractmethod
    def read(self, installation: Installation) -> Linkage:
        """Read what the installed copy was built for. The tables fill in only what its files do not say."""

    @abstractmethod
    def forecast(self, distribution: Distribution, order: Order, snapshot: Snapshot) -> Build:
        """Tell from the tables which build an installer would pick on a described machine."""

    @abstractmethod
    def published(self, build: Build, setting: Setting) -> list[Build]:
        """List the CUDA builds that this Python and system could install in place of `build`, nearest first."""

    @abstractmethod
    def way_to(self, wanted: Build, build: Build, setting: Setting) -> Way:
        """Say how to get from `build` to one of those."""

    # In the methods below, `fitting` are those of the published builds that suit the machine. See hardware/fit.py.

    @abstractmethod
    def replacement(self, build: Build, setting: Setting, fitting: list[Build]) -> Fix | None:
        """Offer a build in place of one that does not suit the driver or the cards."""

    @abstractmethod
    def releases_for_cudnn(self, build: Build, setting: Setting, fitting: list[Build], cudnn_range: str) -> list[Way]:
        """Offer other releases that take a cuDNN in that range, nearest first."""

    def wheels_extra(self, build: Build) -> tuple[str, str] | None:
        """Name the distribution, and its extra, that asks for NVIDIA's wheels if a plain install does not."""
        return None

    def release_for_toolkit(
        self, build: Build, setting: Setting, fitting: list[Build], runtimes: set[str]
    ) -> Way | None:
        """Offer another release that fits a CUDA toolkit whose runtime library is among these files."""
        return None
