"""What the files on disk add to a traceback: what its code imports, and who defines the thing that lacked a name."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from rldoctor.base.text.reading import peek
from rldoctor.model.failure import Failure, Frame
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Distribution
from rldoctor.readers.failures.absences import find_absence
from rldoctor.readers.failures.owners import assign_owners, provider_of
from rldoctor.readers.failures.tracebacks import read_failure

_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from (\w[\w.]*) import|import ([\w., \t]+))", re.MULTILINE)
_MADE_FROM = re.compile(r"\b(\w+) = (\w+)\.")
_MOST_FILES_SEARCHED = 1500  # for each distribution
_MOST_BINARY_BYTES = 1 << 23
_CLASS_NAME = re.compile(r"[A-Z]\w*[A-Z]\w+")  # a name of one word, such as Model, may stand in a binary by chance
_BUILT_IN_TYPES = {"NoneType", "tuple", "list", "dict", "int", "float", "str", "bool", "function", "type", "module"}


def failure_in(output: str, distributions: Sequence[Distribution], folder: str = ".") -> Failure:
    """Return the failure that a program's output shows, in an environment whose files can be read."""
    failure = assign_owners(read_failure(output), distributions)
    frames = [frame for frame in failure.frames if frame.origin != "python"]
    sources = {}
    imports = {}
    for frame in frames:
        if frame.file not in sources:
            sources[frame.file] = peek(os.path.join(folder, frame.file))
            imports[frame.file] = imported_by(sources[frame.file], distributions)
        frame.imports = _likeliest_first(frame, sources[frame.file], imports[frame.file], distributions)
    failure.definer = _definer(failure, distributions, folder)
    return failure


def _likeliest_first(
    frame: Frame, source: str, imported: list[str], distributions: Sequence[Distribution]
) -> list[str]:
    """Return the other distributions that a frame's file imports, starting with those that its line uses."""
    likeliest = []
    for name in _names_behind(frame.code, source):
        provider = provider_of(name, distributions)
        if provider and provider.name in imported:
            likeliest.append(provider.name)
    return [name for name in dict.fromkeys([*likeliest, *imported]) if name != frame.distribution]


def imported_by(source: str, distributions: Sequence[Distribution]) -> list[str]:
    """Return the installed distributions that a source imports. It is not parsed, as it may be for another Python."""
    modules = []
    for after_from, after_import in _IMPORT.findall(source):
        for clause in (after_from or after_import).split(","):
            if clause.strip():
                modules.append(clause.split()[0])  # without any `as NAME`
    names = []
    for module in dict.fromkeys(modules):
        provider = provider_of(module, distributions)
        if provider and provider.name not in names:
            names.append(provider.name)
    return names


def _names_behind(line: str, source: str) -> list[str]:
    """Return the names that a line's objects come from.

    After `env = gym.make()`, those of `env.step()` are env and gym.
    """
    objects = re.findall(r"(?<![\w.])([A-Za-z_]\w*)\.", line)
    if not objects:
        return []
    made_from = dict(_MADE_FROM.findall(source))
    names = []
    for name in objects:
        names.append(name)
        if name in made_from:
            names.append(made_from[name])
    return names


def _definer(failure: Failure, distributions: Sequence[Distribution], folder: str) -> str | None:
    """Return the distribution that defines the thing that lacked a name, if that can be told."""
    absence, raised = find_absence(failure) or (None, None)
    if not absence or not raised or absence.importable or not raised.frames or absence.holder in _BUILT_IN_TYPES:
        return None
    parts = absence.holder.split(".")
    if len(parts) > 1:
        provider = provider_of(absence.holder, distributions)
        if provider:
            return provider.name
    name = parts[0] if absence.kind == "parameter" else parts[-1]
    definition = re.compile(rf"^\s*(?:class|def) {re.escape(name)}\b", re.MULTILINE)
    users_files = {os.path.join(folder, frame.file) for frame in raised.frames if frame.origin == "user"}
    if name.startswith("__") or any(definition.search(peek(file)) for file in users_files):
        return None
    packages = Packages(distributions, {})
    candidates = _within_reach(raised.frames[-1], packages)
    for candidate in candidates:
        for file in islice(_source_files(packages.by_name[candidate]), _MOST_FILES_SEARCHED):
            source = peek(file)
            if name in source and definition.search(source):
                return candidate
    if absence.kind == "attribute":
        for candidate in candidates:
            if _compiles_class(packages.by_name[candidate], name):
                return candidate
    return None


def _compiles_class(distribution: Distribution, name: str) -> bool:
    """Tell whether it has the class in C++, which leaves the name as a string in an extension module."""
    if not _CLASS_NAME.fullmatch(name):
        return False
    string = re.compile(rf"\x00(?:[\w.]+\.)?{name}\x00")
    for file in _extension_modules(distribution):
        data = peek(file, _MOST_BINARY_BYTES)
        if name in data and string.search(data):
            return True
    return False


def _extension_modules(distribution: Distribution) -> Iterator[Path]:
    for module in distribution.modules:
        folder = Path(distribution.location, module)
        yield from folder.glob("*.cpython-*.so")
        yield from folder.glob("*.pyd")


def _within_reach(frame: Frame, packages: Packages) -> list[str]:
    """Return the distributions whose objects a line may be handling: those that its file imports, then their needs."""
    starts = list(frame.imports)
    if frame.distribution:
        starts.append(frame.distribution)
    reached = list(frame.imports)
    for name in starts:
        for need in packages.needs.get(name, []):
            needed = packages.find(need.name)
            if needed:
                reached.append(needed.name)
    return list(dict.fromkeys(reached))


def _source_files(distribution: Distribution) -> Iterator[Path]:
    for module in distribution.modules:
        yield Path(distribution.location, f"{module}.py")
        yield from Path(distribution.location, module).rglob("*.py")
