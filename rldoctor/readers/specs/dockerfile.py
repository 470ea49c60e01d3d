"""The image that a Dockerfile builds: its base, and what its stages install into it."""

import copy
import fnmatch
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.model.findings import Location
from rldoctor.readers.specs.base_images import from_image, system_python
from rldoctor.readers.specs.docker_syntax import Instruction, instructions
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Spec
from rldoctor.readers.specs.shell import Shell
from rldoctor.readers.specs.shell_grammar import ShellCommand, Word, expanded
from rldoctor.readers.specs.sources import PROJECT_FILES

MOST_STAGES = 200
_HOLDS_PACKAGES = re.compile(r"env\b|conda|mamba|(site|dist)-packages|\.local|^/usr(/local)?(/lib)?/?$|/install\b|^/$")


@dataclass(frozen=True)
class BuildOptions:
    context: Path | None = None
    arguments: dict[str, str] = field(default_factory=dict)
    target: str | None = None


@dataclass(frozen=True)
class Copy:
    source: str  # in the build context
    destination: str  # in the image


def read(text: str, path: Path, includes: Includes) -> Spec:
    return read_build(text, path, includes, BuildOptions())


def read_build(text: str, path: Path, includes: Includes, options: BuildOptions) -> Spec:
    stages: dict[str, _Stage] = {}
    shared: dict[str, str] = {}  # the arguments that are declared before the first FROM
    stage, count = None, 0
    for instruction in instructions(text):
        includes.count(1, path)
        if instruction.name == "FROM" and (words := [expanded(word, shared) for word in instruction.words]):
            if options.target and options.target.lower() in stages:
                break
            if count == MOST_STAGES:
                raise UsageError(f"{path} has more than the limit of {MOST_STAGES} stages")
            parent, where = stages.get(words[0].lower()), Location(str(path), instruction.line)
            stage = parent.child() if parent else _Stage(from_image(words[0], where), path, includes, options)
            stages[str(count)] = stages[words[-1].lower() if words[1:] else str(count)] = stage
            count += 1
        elif stage:
            stage.apply(instruction, stages, shared)
        elif instruction.name == "ARG":
            _declare(instruction, shared, options.arguments, {})
    if stage is None:
        raise UsageError(f"{path} has no FROM line, so it is not a Dockerfile")
    if options.target and options.target.lower() not in stages:
        raise UsageError(f"{path} has no stage named {options.target}")
    return stage.finish()


def _declare(
    instruction: Instruction, variables: dict[str, str], given: dict[str, str], shared: dict[str, str]
) -> None:
    for word in instruction.words:
        name, has_default, default = word.partition("=")
        if name in given:
            variables[name] = given[name]
        elif has_default:
            variables[name] = expanded(default, variables)
        elif name in shared:
            variables[name] = shared[name]


class _Stage:
    def __init__(self, spec: Spec, path: Path, includes: Includes, options: BuildOptions) -> None:
        self._path, self._includes, self._options = path, includes, options
        self._shell = Shell(spec, includes, self._locate)
        self._shell.folder = "/"
        self._copies: list[Copy] = []
        self._environments: list[str] = []  # the virtual environments that it makes

    def child(self) -> "_Stage":
        spec = self._shell.installs.finish()
        self._includes.count(len(spec.pins), self._path)
        child = _Stage(copy.deepcopy(spec), self._path, self._includes, self._options)
        child._shell.variables, child._shell.folder = dict(self._shell.variables), self._shell.folder
        child._copies, child._environments = list(self._copies), list(self._environments)
        return child

    def finish(self) -> Spec:
        spec = self._shell.installs.finish()
        from_apt = {"python3", "python3-pip", "python3-dev", "python3-venv"} & set(spec.system_packages)
        named = {found[1] for name in spec.system_packages if (found := re.match(r"python(\d\.\d+)", name))}
        has_another = any(pin.conda or pin.in_image for pin in spec.pins) or re.search(
            "conda|mamba|pyenv", self._shell.variables.get("PATH", "")
        )
        if spec.image and not spec.python and not has_another:
            if len(named) == 1:
                spec.python = named.pop()
            elif from_apt and not named:
                spec.python = system_python(spec.image.name)
        return spec

    def apply(self, instruction: Instruction, stages: "dict[str, _Stage]", shared: dict[str, str]) -> None:
        shell = self._shell
        if instruction.name == "RUN":
            self._run(instruction)
            return
        words = [expanded(word, shell.variables) for word in instruction.words]
        if instruction.name == "ARG":
            _declare(instruction, shell.variables, self._options.arguments, shared)
        elif instruction.name == "ENV" and words and "=" in words[0]:
            shell.variables |= dict(word.split("=", 1) for word in words if "=" in word)
        elif instruction.name == "ENV" and words:
            shell.variables[words[0]] = " ".join(words[1:])
        elif instruction.name == "WORKDIR" and words:
            shell.folder = self._absolute(words[0])
        elif instruction.name in ("COPY", "ADD") and (origin := instruction.flag("from")):
            if other := stages.get(expanded(origin[0], shell.variables).lower()):
                self._copy_from(other, words[:-1])
        elif instruction.name in ("COPY", "ADD"):
            self._copies += [Copy(source, self._absolute(words[-1])) for source in words[:-1]]

    def _run(self, instruction: Instruction) -> None:
        shell = self._shell
        variables, folder = dict(shell.variables), shell.folder
        for mount in instruction.flag("mount"):
            keys = dict(part.split("=", 1) for part in mount.split(",") if "=" in part)
            if keys.get("type", "bind") == "bind" and "from" not in keys:
                target = keys.get("target") or keys.get("dst", ".")
                self._copies.append(Copy(keys.get("source") or keys.get("src", "."), self._absolute(target)))
        self._environments += map(self._absolute, re.findall(r"(?:venv|virtualenv) +([\w/.]\S*)", instruction.text))
        if words := instruction.exec_form:
            shell.execute(ShellCommand([Word(word, instruction.line) for word in words]), str(self._path))
        else:
            shell.run(instruction.text, Location(str(self._path), instruction.line))
        # Each RUN has a shell of its own.
        shell.variables, shell.folder = variables, folder

    def _copy_from(self, other: "_Stage", sources: list[str]) -> None:
        """An environment that is copied from another stage brings what was installed there."""
        folders = [source.rstrip("/") + "/" for source in sources]
        has_environment = any(f"{each}/".startswith(folder) for each in other._environments for folder in folders)
        if other is not self and (has_environment or any(map(_HOLDS_PACKAGES.search, sources))):
            built, installs = other.finish(), self._shell.installs
            self._includes.count(len(built.pins) + len(built.unread), self._path)
            installs.installed.install(built.pins)
            installs.spec.unread += built.unread
            installs.spec.python = installs.spec.python or built.python

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._shell.folder, path))

    def _locate(self, path: str) -> Path | None:
        """The file in the build context that a path in the image was copied from."""
        here = self._path.parent
        # A Dockerfile in a subfolder is often built from the project's root.
        contexts = [self._options.context] if self._options.context else [here, here / "..", here / "../.."]
        self._includes.count(len(self._copies) // 10, self._path)
        for context in contexts:
            for each in reversed(self._copies):
                if found := _copied_from(each, path, context):
                    return found
        return None


def _copied_from(each: Copy, path: str, context: Path) -> Path | None:
    inside, source = posixpath.relpath(path, each.destination), context / each.source.lstrip("/")
    if len(each.source) > 250:
        return None
    if inside.startswith(".."):
        # A project's file that was copied by its full name makes a project of the folder around it.
        is_project = inside == ".." and posixpath.basename(each.destination) == source.name in PROJECT_FILES
        return source.parent if is_project and source.is_file() else None
    if source.is_dir():
        found = source / inside
        is_project = inside != "." or any((found / name).is_file() for name in PROJECT_FILES)
        return found if is_project and found.exists() else None
    if inside == ".":
        # The path is the copied file under a new name, or the folder that a project's file went into.
        is_folder = source.name in PROJECT_FILES and posixpath.basename(path) != source.name
        return (source.parent if is_folder else source) if source.is_file() else None
    found = source.parent / inside
    return found if fnmatch.fnmatch(inside, source.name) and found.exists() else None
