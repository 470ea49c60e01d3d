"""What a project's own files say about the environment that it needs. It is stored in snapshots."""

from dataclasses import dataclass, field, replace
from typing import Literal

from rldoctor.matrices.lookup import distribution_of, family
from rldoctor.matrices.tables import Module, table
from rldoctor.model.requirements import Dependency, in_brackets

Manager = Literal["uv", "poetry", "pixi", "pipenv", "conda", "pip"]
# "required": starting the program runs it. "deferred": it is in a function or a branch of code that the program
# loads. "elsewhere": it is at the top of a file that the program is not seen to load.
Reach = Literal["required", "deferred", "elsewhere"]
# Installing this extra of AutoROM's, or the package behind it, accepts the licence of Atari's ROMs.
LICENCE_EXTRA, LICENCE_PACKAGE = "accept-rom-license", "autorom-accept-rom-license"


@dataclass(frozen=True)
class Need(Dependency):
    """A requirement of a project, and the place that states it."""

    source: str = ""  # the URL or folder that it comes from, if not from an index
    group: str = ""  # the extra, group, file or install line that holds it, if it is not always wanted
    file: str = ""  # relative to the project's folder
    line: int = 0
    editable: bool = False  # its folder is to be used in place, and not copied
    is_firm: bool = False  # the user asked for it, so no search may depart from it

    @property
    def is_well_known(self) -> bool:
        """Whether it is a distribution in the table of modules, and so surely Python's."""
        return any(row.distribution == family(self.name) for row in table(Module))

    @property
    def accepts_licence(self) -> bool:
        return self.name == LICENCE_PACKAGE or LICENCE_EXTRA in self.extras

    def without_licence(self) -> "Need":
        name = "autorom" if self.name == LICENCE_PACKAGE else self.name
        extras = tuple(extra for extra in self.extras if extra != LICENCE_EXTRA)
        return replace(self, name=name, extras=extras, specifier=self.specifier if name == self.name else "")

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def provides(self, module: str) -> bool:
        """Whether its name is the usual one, or a stand-in for the usual one, of the module's distribution."""
        usual = distribution_of(module) or module.partition(".")[0].lower().replace("_", "-")
        return family(self.name) == family(usual)

    def __str__(self) -> str:
        if self.source:
            return f"{self.name}{in_brackets(self.extras)} @ {self.source}"
        return super().__str__()


@dataclass(frozen=True)
class Import:
    """An import of a module that is neither the project's nor Python's. One that may fail harmlessly is not kept."""

    module: str  # dotted
    file: str
    line: int
    reach: Reach = "required"

    @property
    def top(self) -> str:
        return self.module.partition(".")[0]


@dataclass(frozen=True)
class Ceiling:
    """The code uses something that a release of a package, or of Python, took away."""

    package: str
    removed_in: str
    name: str
    file: str
    line: int


@dataclass
class Project:
    folder: str
    named: bool = False  # the user gave it with --project; one that was only noticed gives warnings at most
    manager: Manager | None = None  # the tool that keeps its environment; None if no file declares any needs
    name: str = ""  # of the distribution that it builds, if it says
    files: list[str] = field(default_factory=list)  # those that declare its needs
    needs: list[Need] = field(default_factory=list)  # what it always wants installed
    constraints: list[Need] = field(default_factory=list)  # they limit versions, and ask for nothing
    mentioned: list[Need] = field(default_factory=list)  # in extras, groups, its Dockerfile or its README
    locked: list[Need] = field(default_factory=list)
    python: str = ""  # a specifier that it declares
    python_mentioned: str = ""  # a version that it was used with
    indexes: list[str] = field(default_factory=list)  # that it adds to the user's own
    find_links: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # what could not be read, each as a sentence
    environments: list[str] = field(default_factory=list)  # the folders of its own, the likeliest first
    passed_over: str | None = None  # one of those, if another interpreter was chosen by default
    is_being_set_up: bool = False  # its environment is new, so a repair may depart from its bounds
    # The rest is read only for a project that was named.
    imports: list[Import] = field(default_factory=list)
    ceilings: list[Ceiling] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)  # its own top-level packages that the program loads
    tested_with: list[Need] = field(default_factory=list)  # the versions that its README states in prose
    links: list[Need] = field(default_factory=list)  # the repositories that its README links
    commands: list[str] = field(default_factory=list)  # that may start its training
    date: str | None = None  # of the last real work on it, as YYYY-MM-DD, if its git history tells
