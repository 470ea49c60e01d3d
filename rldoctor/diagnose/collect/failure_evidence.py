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
    """The failure that a program's output shows, in an environment whose files can be read."""
    failure = assign_owners(read_failure(output), distributions)
    frames = [frame for frame in failure.frames if frame.origin != "python"]
    sources = {file: peek(os.path.join(folder, file)) for file in {frame.file for frame in frames}}
    imports = {file: imported_by(source, distributions) for file, source in sources.items()}
    for frame in frames:
        behind = (provider_of(name, distributions) for name in _names_behind(frame.code, sources[frame.file]))
        likeliest = [each.name for each in behind if each and each.name in imports[frame.file]]
        frame.imports = [
            name for name in dict.fromkeys([*likeliest, *imports[frame.file]]) if name != frame.distribution
        ]
    failure.definer = _definer(failure, distributions, folder)
    return failure


def imported_by(source: str, distributions: Sequence[Distribution]) -> list[str]:
    """The installed distributions that a source imports. It is not parsed, since it may be for another Python."""
    modules = [part.split()[0] for pair in _IMPORT.findall(source) for part in "".join(pair).split(",") if part.strip()]
    providers = (provider_of(module, distributions) for module in dict.fromkeys(modules))
    return list(dict.fromkeys(provider.name for provider in providers if provider))


def _names_behind(line: str, source: str) -> list[str]:
    """The names that a line's objects come from. After `env = gym.make()`, those of `env.step()` are env and gym."""
    names = re.findall(r"(?<![\w.])([A-Za-z_]\w*)\.", line)
    made_from = dict(_MADE_FROM.findall(source)) if names else {}
    return [each for name in names for each in (name, made_from.get(name)) if each]


def _definer(failure: Failure, distributions: Sequence[Distribution], folder: str) -> str | None:
    absence, raised = find_absence(failure) or (None, None)
    if not absence or not raised or absence.importable or not raised.frames or absence.holder in _BUILT_IN_TYPES:
        return None
    parts = absence.holder.split(".")
    if len(parts) > 1 and (provider := provider_of(absence.holder, distributions)):
        return provider.name
    name = parts[0] if absence.kind == "parameter" else parts[-1]
    definition = re.compile(rf"^\s*(?:class|def) {re.escape(name)}\b", re.MULTILINE)
    users_files = {os.path.join(folder, frame.file) for frame in raised.frames if frame.origin == "user"}
    if name.startswith("__") or any(definition.search(peek(file)) for file in users_files):
        return None
    packages = Packages(distributions, {})
    candidates = _within_reach(raised.frames[-1], packages)
    for candidate in candidates:
        files = islice(_source_files(packages.by_name[candidate]), _MOST_FILES_SEARCHED)
        if any(name in (source := peek(file)) and definition.search(source) for file in files):
            return candidate
    if absence.kind != "attribute":
        return None
    return next((each for each in candidates if _compiles_class(packages.by_name[each], name)), None)


def _compiles_class(distribution: Distribution, name: str) -> bool:
    """A class that is written in C++ leaves its name as a string in an extension module."""
    if not _CLASS_NAME.fullmatch(name):
        return False
    string = re.compile(rf"\x00(?:[\w.]+\.)?{name}\x00")
    folders = (Path(distribution.location, module) for module in distribution.modules)
    modules = (file for folder in folders for pattern in ("*.cpython-*.so", "*.pyd") for file in folder.glob(pattern))
    return any(name in (data := peek(file, _MOST_BINARY_BYTES)) and string.search(data) for file in modules)


def _within_reach(frame: Frame, packages: Packages) -> list[str]:
    """The distributions whose objects a line may be handling: those that its file imports, then their needs."""
    starts = [*frame.imports, *filter(None, [frame.distribution])]
    needed = (packages.find(need.name) for name in starts for need in packages.needs.get(name, []))
    return list(dict.fromkeys([*frame.imports, *(each.name for each in needed if each)]))


def _source_files(distribution: Distribution) -> Iterator[Path]:
    for module in distribution.modules:
        yield Path(distribution.location, f"{module}.py")
        yield from Path(distribution.location, module).rglob("*.py")
