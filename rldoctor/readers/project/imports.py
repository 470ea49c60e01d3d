"""Following a program's imports through the project's files, to the modules that something else must provide."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rldoctor.base.text.reading import peek
from rldoctor.matrices.lookup import distribution_of, numbers, removed_name
from rldoctor.model.project import Ceiling, Import, Reach
from rldoctor.readers.project.layout import File, Layout, is_aside
from rldoctor.readers.project.source_file import NEW_STEP, OLD_STEP, ImportStatement, SourceFile, read_source

_GYMS_NEW_STEP = "0.26"
_MOST_COMMANDS = 4
_SHELLS_OWN = ("cd", "source", "export", "exec", "time", "for", "set", "ulimit", "xvfb_run", "mpirun", "srun", "conda")
_STANDARD = {*sys.stdlib_module_names, "__main__", "tomllib", "annotationlib", "compression", "test"}


@dataclass(frozen=True)
class Code:
    imports: list[Import]
    ceilings: list[Ceiling]
    packages: list[str]
    commands: list[str]  # one for each file that looks as if it starts the program
    complete: bool  # false if the project has more files than are read


def read_code(folder: Path, command: Sequence[str] = ()) -> Code:
    layout = Layout(folder)
    starts = layout.entry_points(command)
    scripts = [file for file in starts if file.name != "__init__.py"]
    script_folders = list(dict.fromkeys(file.parent for file in scripts))

    walk = _Walk(layout, script_folders)
    walk.follow(starts, "required")
    packages = [file.parent.name for file in layout.packages() if file in walk.read]
    walk.follow(walk.postponed, "deferred")
    loaded = dict(walk.read)
    walk.follow([file for file in layout.files if not is_aside(file)], "elsewhere")

    foreign = list(walk.imports.values())
    imports = [imported for imported in foreign if not _left_python(imported.top)]
    program = _python_program(command)
    if program:
        imports.append(Import(program, "--run", 0))
    commands = [_command_for(file) for file in scripts[:_MOST_COMMANDS]]
    ceilings = _ceilings(loaded if starts else walk.read, foreign)
    return Code(imports, ceilings, packages, commands, layout.complete)


def _command_for(script: File) -> str:
    if script.suffix == ".py":
        return shlex.join(["python", str(script)])
    return shlex.quote(str(script))


def _python_program(command: Sequence[str]) -> str | None:
    """Name the module behind a command that starts with a package's own program, as `pytest` or `tensorboard` does."""
    words = [word for word in command if "=" not in word]
    if words[1:2] == ["-m"] or not words:
        return None
    name = words[0].replace("-", "_")
    if not name.isidentifier() or name.startswith("python") or name in _SHELLS_OWN:
        return None
    found = shutil.which(words[0])
    if found and not re.match(r"#!.*python", peek(found, 200)):
        return None
    return name


class _Walk:
    def __init__(self, layout: Layout, script_folders: list[File]) -> None:
        self._layout = layout
        self._script_folders = script_folders
        self.read: dict[File, SourceFile] = {}
        self.imports: dict[str, Import] = {}
        self.postponed: list[File] = []

    def follow(self, starts: list[File], reach: Reach) -> None:
        pending = list(starts)
        for file in pending:
            if file in self.read:
                continue
            self.read[file] = read_source(self._layout.folder / file)
            for statement in self.read[file].imports:
                if statement.deferred and reach == "elsewhere":
                    continue
                own = self._own_files(statement, file)
                if own is None:
                    self._note(statement, file, "deferred" if statement.deferred else reach)
                elif statement.deferred and reach == "required":
                    self.postponed += own
                else:
                    pending += own

    def _own_files(self, statement: ImportStatement, importer: File) -> list[File] | None:
        """Returns the project's files that a statement loads, or None if it asks for another's module."""
        modules = [f"{statement.module}.{name}".strip(".") for name in statement.names] or [statement.module]
        if statement.level:
            # Each dot goes up one folder, but no further than the project's own.
            package = list(importer.parents)[: statement.level][-1:]
            return _joined([self._layout.find(module, package) for module in modules])
        if statement.module.partition(".")[0] in _STANDARD:
            return []
        roots = self._layout.roots
        # A package's own gym.py or jax/ does not hide the library from the code that is inside the package.
        if not distribution_of(statement.module):
            roots = self._script_folders + roots
        found = [self._layout.find(module, roots) for module in modules]
        if found[0] is None:
            found = [self._layout.find_anywhere(module, importer) for module in modules]
        if found[0] is None:
            return None
        return _joined(found)

    def _note(self, statement: ImportStatement, file: File, reach: Reach) -> None:
        module = _distinguishing_module(statement)
        if module not in self.imports or (reach == "required" and self.imports[module].reach != reach):
            self.imports[module] = Import(module, str(file), statement.line, reach)


def _joined(found: list[list[File] | None]) -> list[File]:
    joined = []
    for files in found:
        joined += files or []
    return joined


def _distinguishing_module(statement: ImportStatement) -> str:
    """Returns the module that tells the distribution. `from google import protobuf` does so only with both words."""
    usual = distribution_of(statement.module)
    for name in statement.names:
        longer = f"{statement.module}.{name}"
        if distribution_of(longer) != usual:
            return longer
    return statement.module


def _left_python(module: str) -> bool:
    """Tells whether the module is in the standard library of older Pythons than the one that runs rldoctor."""
    row = removed_name(module)
    return row is not None and row.package == "python"


def _ceilings(sources: dict[File, SourceFile], imports: list[Import]) -> list[Ceiling]:
    """Returns the lowest ceiling for each package."""
    lowest: dict[str, Ceiling] = {}
    for ceiling in sorted(_removed(sources, imports), key=lambda ceiling: numbers(ceiling.removed_in)):
        lowest.setdefault(ceiling.package, ceiling)
    return list(lowest.values())


def _removed(sources: dict[File, SourceFile], imports: list[Import]) -> Iterator[Ceiling]:
    """Yields a ceiling for each use of something that a later release removed."""
    uses_gym = any(imported.top == "gym" and imported.reach != "elsewhere" for imported in imports)
    uses_old_gym = uses_gym and not any(NEW_STEP in source.names for source in sources.values())
    foreign = {imported.top for imported in imports} | _STANDARD  # the project may have a parser.py of its own
    for file, source in sources.items():
        for name, line in source.names.items():
            if name == OLD_STEP and uses_old_gym:
                yield Ceiling("gym", _GYMS_NEW_STEP, name, str(file), line)
            elif name.partition(".")[0] in foreign:
                row = removed_name(name)
                if row and not row.restored_in:
                    yield Ceiling(row.package, row.removed_in, row.name, str(file), line)
