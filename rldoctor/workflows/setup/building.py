"""Making the environment and installing the chosen releases."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.installers.source_archives import OLDEST_BUILD_TOOLS, FailedBuild, failed_build
from rldoctor.installers.uv import UvError, run_uv
from rldoctor.model.project import LICENCE_PACKAGE, Need
from rldoctor.readers.interpreter import describe, find_python
from rldoctor.workflows.setup.errors import SetupError
from rldoctor.workflows.setup.index import first_wheel_from
from rldoctor.workflows.setup.resolving import Resolution, Sources, as_uri, dated
from rldoctor.workflows.setup.settling import Concessions
from rldoctor.workflows.setup.source_builds import absent_files, days_of_tools

# Programs that an index has too, so that no root is needed. CMake 4 refuses the older projects.
_TOOLS_ON_THE_INDEX = {"swig": "swig", "cmake": "cmake<4", "ninja": "ninja", "patchelf": "patchelf"}


@dataclass(frozen=True)
class Method:
    """How a package is built from source."""

    day: date | None  # of the tools; None stands for today
    isolated: bool = True  # if not, it is built with the environment's own packages, such as torch

    @property
    def options(self) -> list[str]:
        if not self.isolated:
            return ["--no-build-isolation"]
        return [f"--exclude-newer={self.day}"] if self.day else []


@dataclass
class Built:
    sources: Sources
    usual: Method
    methods: dict[str, Method] = field(default_factory=dict)  # for the packages that needed another
    failed: list[FailedBuild] = field(default_factory=list)
    absent_files: list[str] = field(default_factory=list)  # that the failed builds need


class Builder:
    def __init__(
        self, folder: Path, found: Resolution, day: date | None, concessions: Concessions, say: Callable[[str], None]
    ) -> None:
        """`day` is that of the tools with which source archives are built."""
        self._found, self._day, self._concessions, self._say = found, day, concessions, say
        self.built = Built(found.wishes.sources, Method(day and max(day, OLDEST_BUILD_TOOLS)))
        try:
            run_uv(["venv", "--no-project", "--relocatable", f"--python={found.python.executable}", str(folder)])
        except UvError as error:
            raise SetupError("The environment could not be made", error.reason) from error
        self.interpreter = describe(find_python(str(folder)))
        self._path = os.pathsep.join([self.interpreter.scripts, os.environ.get("PATH", "")])

    def install_all(self) -> None:
        """A package that will not build is set aside until the rest is there, so that all such are found at once."""
        lines, troubled = self._found.lines, []
        while failure := self._install_pins(list(lines.values())):
            if not lines.pop(failure.name, None):
                raise SetupError(f"{failure.name} could not be built", failure.reason)
            troubled.append(failure)
        for failure in troubled:
            self._build_somehow(failure)
        for name, requirement in self._concessions.postponed.items():
            self._install_postponed(name, requirement)

    def add(self, requirement: str) -> None:
        """Install one more package and what it needs, as of the day, and move nothing that is there."""
        handled = set()
        while failure := self._install_with_needs(requirement):
            if failure.name in handled:
                return
            handled.add(failure.name)
            self._build_somehow(failure)

    def add_if_missing(self, needs: dict[str, Need]) -> None:
        for module, need in needs.items():
            if not any(module in each.facts.modules for each in read_distributions(self.interpreter, [])):
                self.add(str(need))

    def _install_postponed(self, name: str, requirement: str) -> None:
        self._build_somehow(FailedBuild(name, requirement.partition("==")[2], requirement, ""))
        if all(failure.name != name for failure in self.built.failed):
            self.add(requirement)

    def _install_pins(self, lines: list[str]) -> FailedBuild | None:
        versions = self._found.versions
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            try:
                self._install(lines, ["--no-deps", *dated(self._day, versions, versions, Path(folder))])
            except UvError as error:
                if failure := failed_build(error):
                    return failure
                raise SetupError("The packages could not be installed", error.reason) from error
        return None

    def _install_with_needs(self, requirement: str) -> FailedBuild | None:
        present = {each.facts.name: each.facts.version for each in read_distributions(self.interpreter, [])}
        held = {name: version for name, version in present.items() if name not in self._found.addresses}
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as name:
            folder, unbuilt = Path(name), [failure.name for failure in self.built.failed]
            options = [
                f"--constraint={as_uri(folder / 'held.txt', (f'{name}=={held[name]}' for name in held))}",
                f"--excludes={as_uri(folder / 'excluded.txt', [LICENCE_PACKAGE, *unbuilt])}",
            ]
            try:
                self._install([requirement], [*options, *dated(self._day, held, held, folder)])
            except UvError as error:
                if failure := failed_build(error):
                    return failure
                self._concessions.notes.append(f"{requirement} could not be added with all it needs: {error.reason}")
        return None

    def _build_somehow(self, failure: FailedBuild) -> None:
        self._say(f"{failure.name} needs other means to build; trying them")
        outputs = [failure.output]
        for method in self._methods(failure):
            try:
                self._install([failure.requirement], ["--no-deps", *method.options])
            except UvError as error:
                outputs.append(str(error))
            else:
                self.built.methods[failure.name] = method
                return
        if not self._take_a_later_wheel(failure):
            self.built.failed.append(replace(failure, output=next(filter(None, outputs))))
            self.built.absent_files += absent_files(failure.name, "\n".join(outputs), self._path)

    def _methods(self, failure: FailedBuild) -> Iterator[Method]:
        absent = absent_files(failure.name, failure.output, self._path)
        if tools := [_TOOLS_ON_THE_INDEX[file] for file in absent if file in _TOOLS_ON_THE_INDEX]:
            self._install_tools(tools)
            yield self.built.usual
        yield from (Method(day) for day in days_of_tools(failure, self._found.python))
        self._install_tools(["wheel"])
        yield Method(None, isolated=False)

    def _install_tools(self, requirements: list[str]) -> None:
        with contextlib.suppress(UvError):  # the build will then say what it lacks
            self._install(requirements, ["--only-binary=:all:"])

    def _take_a_later_wheel(self, failure: FailedBuild) -> bool:
        later = failure.version and first_wheel_from(failure.name, failure.version, self._found.python.minor)
        if not later:
            return False
        try:
            self._install([f"{failure.name}=={later}"], ["--no-deps", "--only-binary=:all:"])
        except UvError:
            return False
        self._concessions.moved[failure.name] = f"{failure.version} does not build here"
        return True

    def _install(self, lines: list[str], options: list[str]) -> None:
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            wanted = as_uri(Path(folder, "wanted.txt"), lines)
            command = ["pip", "install", f"--python={self.interpreter.executable}", f"--requirement={wanted}"]
            self._found.wishes.sources.run_uv([*command, "--no-sources", *options], {"PATH": self._path})
