"""What a repair settled about each package, and what that means for the lines that declare it."""

import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from rldoctor.base.text.reading import parse_toml, read_text
from rldoctor.installers.interface import Installer, InstallerError
from rldoctor.model.findings import Location
from rldoctor.model.requirements import Dependency, allows, in_brackets, normalised, parsed, sorted_extras, specifiers
from rldoctor.model.snapshot import Interpreter
from rldoctor.readers.specs.conda import match_spec

# What a manager reads, besides its own files, to lock a simple project.
_SIDE_FILES = ("*.toml", ".python-version", "README*", "LICEN[CS]E*", ".pixi/config.toml")


@dataclass(frozen=True)
class Choice:
    """What a repair settled about one package."""

    name: str
    before: str | None = None
    after: str | None = None  # None if it was removed, or if conda chose within `limit`
    removed: bool = False
    limit: str = ""  # the range that the cure asked for, such as <2
    extras: frozenset[str] = frozenset()
    essential: bool = True  # the project must say it; otherwise it must only not contradict it
    conda_name: str | None = None  # set if conda made the change
    index: str | None = None  # where the release is, if it is not on the usual index


@dataclass(frozen=True)
class Declaration(Dependency):
    """A place where a project asks for a package, as the project's manager sees it."""

    flags: tuple[str, ...] = ()  # how the manager's command is told this place, such as --group dev
    optional: bool = False  # in an extra or a group, which may not be installed
    url: bool = False
    constraint: bool = False  # it limits the version, without asking for the package


@dataclass(frozen=True)
class Edit:
    """One declaration to change, add or remove."""

    choice: Choice
    old: Declaration | None
    specifier: str

    @property
    def conda(self) -> bool:
        if self.old:
            return self.old.conda
        return bool(self.choice.conda_name)

    @property
    def extras(self) -> str:
        if self.conda:
            return ""
        return in_brackets(self.choice.extras.union(self.old.extras if self.old else ()))

    @property
    def requirement(self) -> str:
        return f"{self.choice.name}{self.extras}{self.specifier}"


@dataclass(frozen=True)
class ProjectManager(Installer):
    folder: Path
    interpreter: Interpreter
    choices: Sequence[Choice] = ()

    program: ClassVar[str | None] = None  # None where we edit the files ourselves
    takes_ranges: ClassVar[bool] = True  # False if it can't be told which release in a range to lock
    knows_conda: ClassVar[bool] = False

    @abstractmethod
    def files(self) -> list[Path]:
        """List all that `run` may change, the main one first."""

    @abstractmethod
    def declarations(self) -> list[Declaration]:
        """List what the project asks for now."""

    def executable(self) -> str:
        found = shutil.which(str(self.program))
        if found:
            return found
        raise InstallerError(f"{self.program} keeps this project's needs, and it is not on PATH")

    def edits(self) -> list[Edit]:
        """List the fewest edits after which a fresh install agrees with the repair."""
        declared = [need for need in self.declarations() if need.applies(self.interpreter.markers)]
        edits: list[Edit] = []
        for choice in self.choices:
            if self.knows_conda or choice.after or choice.removed:
                edits.extend(self._edits_for(choice, declared))
        return edits

    def rehearse(self) -> dict[Path, bytes]:
        """Give the files as `run` would leave them, from a run on a copy. The project is not changed."""
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as scratch:
            originals = list(self.files())
            for pattern in _SIDE_FILES:
                originals.extend(self.folder.glob(pattern))
            copies = {path: Path(scratch, path.relative_to(self.folder)) for path in originals}
            for path, copy in copies.items():
                if path.is_file():
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copyfile(path, copy)
            replace(self, folder=Path(scratch)).run(say=lambda text: None)
            return {path: copies[path].read_bytes() for path in self.files() if copies[path].exists()}

    def _edits_for(self, choice: Choice, declared: list[Declaration]) -> Iterator[Edit]:
        in_use = [need for need in declared if _is_in_use(need, choice)]
        for old in in_use:
            if choice.removed:
                if not old.constraint:
                    yield Edit(choice, old, "")
            elif not _agrees(old, choice):
                if old.url:
                    raise InstallerError(f"the project takes {old.name} from a URL, which only you can change")
                yield Edit(choice, old, self._specifier(choice, old.specifier))
        is_covered = any(not need.constraint or choice.before for need in in_use)
        if choice.essential and not choice.removed and not is_covered:
            yield Edit(choice, None, self._specifier(choice, ""))

    def _specifier(self, choice: Choice, old: str) -> str:
        """Give the specifier to write in place of `old`.

        A pin stays a pin. A range keeps what still holds of it, and gains the cure's limit.
        """
        if not choice.after:
            return choice.limit
        if choice.limit and self.takes_ranges and not choice.conda_name and "==" not in old:
            kept = [str(clause) for clause in specifiers(old) or () if allows(str(clause), choice.after)]
            return ",".join(dict.fromkeys([*sorted(kept, reverse=True), *choice.limit.split(",")]))
        same_but_for_its_build = choice.before and choice.before.startswith(f"{choice.after}+")
        if same_but_for_its_build:
            return f"==={choice.after}"
        return f"=={choice.after}"


def _is_in_use(need: Declaration, choice: Choice) -> bool:
    """Say whether the declaration is of the chosen package, and counts for this environment."""
    name = choice.name
    if need.conda and choice.conda_name:
        name = choice.conda_name
    if need.name != name:
        return False
    if not need.optional:
        return True
    # An extra that rules out the installed release is an alternative to the one in use.
    return bool(choice.before and allows(need.specifier, choice.before))


def _agrees(old: Declaration, choice: Choice) -> bool:
    if not choice.after:
        return old.specifier == choice.limit
    lets_the_fault_in = choice.before not in (None, choice.after) and allows(old.specifier, str(choice.before))
    has_extras = old.conda or old.constraint or choice.extras.issubset(old.extras)
    return allows(old.specifier, choice.after) and has_extras and not (choice.essential and lets_the_fault_in)


def declaration_of(text: object, *flags: str) -> Iterator[Declaration]:
    """Read a requirement in the standard form. Anything else, such as a group's include, gives nothing."""
    if not isinstance(text, str):
        return
    found = parsed(text)
    if found:
        yield Declaration(
            normalised(found.name),
            str(found.specifier),
            sorted_extras(found.extras),
            str(found.marker or ""),
            flags=flags,
            optional=bool(flags),
            url=bool(found.url),
        )


def standard_declarations(pyproject: dict[str, Any], *, extra: str, group: str) -> Iterator[Declaration]:
    """Read the tables that all managers share. `extra` and `group` are this manager's flags for those."""
    project = pyproject.get("project", {})
    for text in project.get("dependencies", []):
        yield from declaration_of(text)
    tables = ((extra, project.get("optional-dependencies", {})), (group, pyproject.get("dependency-groups", {})))
    for flag, table in tables:
        for name, texts in table.items():
            for text in texts:
                yield from declaration_of(text, f"{flag}={name}")


def read_manifest(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def conda_specifier(version: str) -> str:
    """Turn conda's `=1.26=build`, `1.26.*` or `>=1.26, <2` into pip's form."""
    found = match_spec(f"any {version}".strip(), Location("", 0))
    if not found or specifiers(found.specifier) is None:
        raise InstallerError(f"{version!r} is not a version that can be read")
    return found.specifier
