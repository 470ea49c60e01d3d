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
from rldoctor.readers.specs.sources import PROJECT_FILES, first_file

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
    stage = None
    count = 0
    for instruction in instructions(text):
        includes.count(1, path)
        if instruction.name == "FROM" and instruction.words:
            if options.target and options.target.lower() in stages:
                break
            if count == MOST_STAGES:
                raise UsageError(f"{path} has more than the limit of {MOST_STAGES} stages")
            words = [expanded(word, shared) for word in instruction.words]
            parent = stages.get(words[0].lower())
            if parent:
                stage = parent.child()
            else:
                base = from_image(words[0], Location(str(path), instruction.line))
                stage = _Stage(base, path, includes, options)
            stages[str(count)] = stage
            if len(words) > 1:  # FROM image AS name
                stages[words[-1].lower()] = stage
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
        self._path = path
        self._includes = includes
        self._options = options
        self._shell = Shell(spec, includes, self._locate)
        self._shell.folder = "/"
        self._copies: list[Copy] = []
        self._environments: list[str] = []  # the virtual environments that it makes

    def child(self) -> "_Stage":
        spec = self._shell.installs.finish()
        self._includes.count(len(spec.pins), self._path)
        child = _Stage(copy.deepcopy(spec), self._path, self._includes, self._options)
        child._shell.variables = dict(self._shell.variables)
        child._shell.folder = self._shell.folder
        child._copies = list(self._copies)
        child._environments = list(self._environments)
        return child

    def finish(self) -> Spec:
        spec = self._shell.installs.finish()
        if spec.image and not spec.python and not self._has_another_python(spec):
            from_apt = {"python3", "python3-pip", "python3-dev", "python3-venv"} & set(spec.system_packages)
            named = _python_versions(spec.system_packages)
            if len(named) == 1:
                spec.python = named.pop()
            elif from_apt and not named:
                spec.python = system_python(spec.image.name)
        return spec

    def _has_another_python(self, spec: Spec) -> bool:
        """Tells whether conda, pyenv or the base image brings a Python other than the system's."""
        if any(pin.conda or pin.in_image for pin in spec.pins):
            return True
        return bool(re.search("conda|mamba|pyenv", self._shell.variables.get("PATH", "")))

    def apply(self, instruction: Instruction, stages: "dict[str, _Stage]", shared: dict[str, str]) -> None:
        shell = self._shell
        if instruction.name == "RUN":
            self._run(instruction)
            return
        words = [expanded(word, shell.variables) for word in instruction.words]
        if instruction.name == "ARG":
            _declare(instruction, shell.variables, self._options.arguments, shared)
        elif instruction.name == "ENV" and words:
            if "=" in words[0]:
                shell.variables |= _assignments(words)
            else:
                shell.variables[words[0]] = " ".join(words[1:])
        elif instruction.name == "WORKDIR" and words:
            shell.folder = self._absolute(words[0])
        elif instruction.name in ("COPY", "ADD"):
            sources = words[:-1]
            origin = instruction.flag("from")
            if origin:
                other = stages.get(expanded(origin[0], shell.variables).lower())
                if other:
                    self._copy_from(other, sources)
            else:
                self._copies += [Copy(source, self._absolute(words[-1])) for source in sources]

    def _run(self, instruction: Instruction) -> None:
        shell = self._shell
        variables = dict(shell.variables)
        folder = shell.folder
        for mount in instruction.flag("mount"):
            keys = _assignments(mount.split(","))
            if keys.get("type", "bind") == "bind" and "from" not in keys:
                source = keys.get("source") or keys.get("src", ".")
                target = keys.get("target") or keys.get("dst", ".")
                self._copies.append(Copy(source, self._absolute(target)))
        for environment in re.findall(r"(?:venv|virtualenv) +[\"']?([\w/.$][^\s\"']*)", instruction.text):
            self._environments.append(self._absolute(expanded(environment, shell.variables)))
        if words := instruction.exec_form:
            shell.execute(ShellCommand([Word(word, instruction.line) for word in words]), str(self._path))
        else:
            shell.run(instruction.text, Location(str(self._path), instruction.line))
        # Each RUN has a shell of its own.
        shell.variables = variables
        shell.folder = folder

    def _copy_from(self, other: "_Stage", sources: list[str]) -> None:
        """Takes over what another stage installed, if an environment is copied from there."""
        if other is self or not any(other._holds_packages(source) for source in sources):
            return
        built = other.finish()
        installs = self._shell.installs
        self._includes.count(len(built.pins) + len(built.unread), self._path)
        installs.installed.install(built.pins)
        installs.spec.unread += built.unread
        installs.spec.python = installs.spec.python or built.python

    def _holds_packages(self, path: str) -> bool:
        """Tells whether a path holds one of this stage's virtual environments, or is a usual place for packages."""
        folder = path.rstrip("/") + "/"
        if any(f"{environment}/".startswith(folder) for environment in self._environments):
            return True
        return bool(_HOLDS_PACKAGES.search(path))

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._shell.folder, path))

    def _locate(self, path: str) -> Path | None:
        """Returns the file in the build context that a path in the image was copied from."""
        if self._options.context:
            contexts = [self._options.context]
        else:
            # A Dockerfile in a subfolder is often built from the project's root.
            here = self._path.parent
            contexts = [here, here / "..", here / "../.."]
        self._includes.count(len(self._copies) // 10, self._path)
        for context in contexts:
            for copied in reversed(self._copies):
                found = _copied_from(copied, path, context)
                if found:
                    return found
        return None


def _assignments(words: list[str]) -> dict[str, str]:
    """Reads the words that have the form NAME=value."""
    return dict(word.split("=", 1) for word in words if "=" in word)


def _python_versions(system_packages: list[str]) -> set[str]:
    """Returns the versions that packages such as python3.10-dev name."""
    versions = set()
    for name in system_packages:
        found = re.match(r"python(\d\.\d+)", name)
        if found:
            versions.add(found[1])
    return versions


def _copied_from(copied: Copy, path: str, context: Path) -> Path | None:
    """Returns what this copy took from the build context to put at a path in the image, if anything."""
    inside = posixpath.relpath(path, copied.destination)
    source = context / copied.source.lstrip("/")
    if len(copied.source) > 250:
        return None
    is_project_file = source.name in PROJECT_FILES
    if inside.startswith(".."):
        # A project's file that was copied by its full name makes a project of the folder around it.
        keeps_its_name = posixpath.basename(copied.destination) == source.name
        if inside == ".." and is_project_file and keeps_its_name and source.is_file():
            return source.parent
        return None
    if source.is_dir():
        found = source / inside
        if inside == "." and first_file(found, PROJECT_FILES) is None:
            return None
        return found if found.exists() else None
    if inside == ".":
        if not source.is_file():
            return None
        # The path is the folder that a project's file went into, or the copied file under a new name.
        if is_project_file and posixpath.basename(path) != source.name:
            return source.parent
        return source
    found = source.parent / inside
    if fnmatch.fnmatch(inside, source.name) and found.exists():
        return found
    return None
