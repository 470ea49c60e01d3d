"""What a file asks for, whatever its format."""

import re
from dataclasses import dataclass, field, replace

from rldoctor.model.findings import Location
from rldoctor.model.requirements import Dependency, normalised, parsed, sorted_extras

MOST_REQUIREMENT_CHARACTERS = 4000
_ABSURD_NUMBER = re.compile(r"\d{100}")


@dataclass(frozen=True, kw_only=True)
class Pin(Dependency):
    """A requirement in a file, with all that the file says about how it is installed."""

    location: Location
    variant: str | None = None  # of torch: cpu or cu126, where an index or a channel decides it
    constraint: bool = False  # limits the version, without asking for the package
    url: bool = False  # comes from `source`, so its name may be a guess and an index knows nothing of it
    source: str | None = None  # the URL, VCS or path requirement as written, without -e
    editable: bool = False
    is_followed: bool = False  # a local project, whose own requirements were read and stand beside it
    match_spec: str | None = None  # a conda requirement as conda would be given it
    group: str | None = None  # an extra or a development group; None if it is always needed
    index: str | None = None  # the one index that it is taken from, where the file names one
    step: int = 0  # pins of one step are resolved together, and a later step may replace what an earlier installed
    no_deps: bool = False
    has_build_settings: bool = False  # the project tells its installer how to build it
    is_found: bool = False  # an index or an installed environment has shown that this release exists
    in_image: bool = False  # the base image has it already


def pin_of(text: str, location: Location) -> Pin | None:
    """Reads a requirement in the standard form, such as `jax[cuda12]>=0.4; os_name == "posix"`."""
    if len(text) > MOST_REQUIREMENT_CHARACTERS or _ABSURD_NUMBER.search(text):
        return None
    requirement = parsed(text)
    if requirement is None:
        return None
    without_marker = text.partition(" ;")[0].partition("; ")[0].strip()
    return Pin(
        normalised(requirement.name),
        str(requirement.specifier).lower(),
        location=location,
        extras=sorted_extras(map(normalised, requirement.extras)),
        marker=str(requirement.marker or ""),
        url=bool(requirement.url),
        source=without_marker if requirement.url else None,
    )


def all_of(*markers: str | None) -> str:
    """Returns the marker that holds where each of these does."""
    present = [marker for marker in markers if marker]
    if len(present) == 1:
        return present[0]
    return " and ".join(f"({marker})" for marker in present)


def any_of(*markers: str) -> str:
    """Returns the marker that holds where one of these does. An empty one holds everywhere."""
    if not all(markers):
        return ""
    return " or ".join(f"({marker})" for marker in markers)


def index_variant(url: str) -> str | None:
    """Names the build that an index of PyTorch's, or a mirror of it, holds: cu126, for example."""
    found = re.search(r"/(cpu|cu\d{2,3}|rocm[\d.]+|xpu)(/torch_stable\.html|/torch(\.html)?)?/?$", url.lower())
    return found[1] if found else None


def from_index(pin: Pin, url: str | None) -> Pin:
    """Returns the pin, taken from that index alone."""
    if not url or pin.url or pin.conda:
        return pin
    if pin.name.startswith("torch"):
        return replace(pin, index=url, variant=index_variant(url))
    return replace(pin, index=url)


@dataclass
class Image:
    name: str
    location: Location


@dataclass
class Service:
    name: str
    location: Location
    spec: "Spec"
    has_gpu: bool
    shared_memory: float  # in bytes


@dataclass
class Spec:
    pins: list[Pin] = field(default_factory=list)
    python: str | None = None  # a version, or a specifier
    complete: bool = False  # lists everything, as a lock file does
    is_locked: bool = False  # a lock file beside it decides which releases are installed
    image: Image | None = None
    services: list[Service] = field(default_factory=list)
    unread: list[tuple[Location, str]] = field(default_factory=list)
    unread_extras: dict[str, list[tuple[Location, str]]] = field(default_factory=dict)  # they matter only if asked for
    refused: list[Location] = field(default_factory=list)  # those of the unread lines that no installer takes
    name: str | None = None  # the project's own
    brings_python: bool = False  # installs `python` itself, as conda does, where a project only asks for it
    index_url: str | None = None  # in place of PyPI
    extra_index_urls: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)  # conda's
    system_packages: list[str] = field(default_factory=list)
    overrides: list[Pin] = field(default_factory=list)  # they replace whatever any package requires of that name

    @property
    def needed(self) -> list[Pin]:
        """Returns the pins that a plain install takes. Extras and groups may be alternatives to each other."""
        return [pin for pin in self.pins if pin.group is None]

    def add(self, line: str, where: Location, group: str | None = None) -> None:
        """Adds a requirement in the standard form, or notes that it could not be read."""
        if pin := pin_of(line, where):
            self.pins.append(replace(pin, group=group))
        else:
            self.unread.append((where, line))

    def take_options(self, other: "Spec") -> None:
        """Takes over all that an included file says, apart from its pins and its Python."""
        self.unread += other.unread
        self.refused += other.refused
        self.overrides += other.overrides
        self.index_url = other.index_url or self.index_url
        self.extra_index_urls += other.extra_index_urls
        self.find_links += other.find_links
        self.channels += other.channels
        self.system_packages += other.system_packages

    def apply_indexes(self, *, first_index_wins: bool = False) -> None:
        """Gives the pins that have no index of their own the file's, which decide the build of torch.

        pip takes the newest release on any index. uv and Poetry stop at the first index that has the package.
        """
        torch_index = self._first_torch_index()
        only_index = None if self.extra_index_urls else self.index_url
        variant = index_variant(torch_index or self.index_url or "")
        for position, pin in enumerate(self.pins):
            if pin.index or pin.variant or pin.url or pin.conda:
                continue
            if pin.name.startswith("torch"):
                index = torch_index if first_index_wins and torch_index else only_index
                self.pins[position] = replace(pin, index=index, variant=variant)
            elif only_index:
                self.pins[position] = replace(pin, index=only_index)

    def _first_torch_index(self) -> str | None:
        for url in [*self.extra_index_urls, *self.find_links]:
            if index_variant(url):
                return url
        return None
