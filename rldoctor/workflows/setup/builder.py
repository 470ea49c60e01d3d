"""Making the environment and installing the chosen releases."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.installers.recipes import BuildMethod
from rldoctor.installers.resolver import write_lines
from rldoctor.installers.source_archives import OLDEST_BUILD_TOOLS
from rldoctor.installers.uv import Sources, run_uv
from rldoctor.installers.uv_errors import BuildError, ConflictError, IndexUnavailableError, TimedOutError, UvError
from rldoctor.model.project import LICENCE_PACKAGE, Need
from rldoctor.model.requirements import public
from rldoctor.readers.interpreter import describe, find_python
from rldoctor.workflows.setup.departures import Departures
from rldoctor.workflows.setup.errors import SetupError
from rldoctor.workflows.setup.index import first_wheel_from
from rldoctor.workflows.setup.solution import Solution, dates_of
from rldoctor.workflows.setup.source_builds import absent_files, days_of_tools

# Programs that an index has too, so that no root is needed. CMake 4 refuses the older projects.
_TOOLS_ON_THE_INDEX = {"swig": "swig", "cmake": "cmake<4", "ninja": "ninja", "patchelf": "patchelf"}


@dataclass
class Built:
    sources: Sources
    usual: BuildMethod
    methods: dict[str, BuildMethod] = field(default_factory=dict)  # for the packages that needed another
    failed: list[BuildError] = field(default_factory=list)
    absent_files: list[str] = field(default_factory=list)  # that the failed builds need


class Builder:
    def __init__(
        self, folder: Path, solution: Solution, day: date | None, departures: Departures, say: Callable[[str], None]
    ) -> None:
        """`day` is that of the tools with which source archives are built. An environment in `folder` is carried on."""
        self._solution = solution
        self._day = day
        self._departures = departures
        self._say = say
        self.built = Built(solution.requirements.sources, BuildMethod(day and max(day, OLDEST_BUILD_TOOLS)))
        if not folder.exists():
            run_uv(["venv", "--no-project", "--relocatable", f"--python={solution.python.executable}", str(folder)])
        self.interpreter = describe(find_python(str(folder)))
        self._path = os.pathsep.join([self.interpreter.scripts, os.environ.get("PATH", "")])

    def remove(self, names: Collection[str]) -> None:
        if names:
            run_uv(["pip", "uninstall", f"--python={self.interpreter.executable}", "--", *names])

    def install_all(self, except_for: Collection[str]) -> None:
        """Install the solution's packages, and then the postponed ones.

        A package that will not build is set aside until the rest is there, so that all such are found at once.
        """
        lines = {name: line for name, line in self._solution.lock.lines.items() if name not in except_for}
        troubled = []
        while failure := self._install_pins(list(lines.values())):
            if not lines.pop(failure.name, None):
                raise SetupError(f"{failure.name} could not be built", failure.last_error)
            troubled.append(failure)
        for failure in troubled:
            self._build_somehow(failure)
        for name, requirement in self._departures.postponed.items():
            if name not in except_for:
                self._install_postponed(name, requirement)

    def add(self, requirement: str) -> None:
        """Install one more package and what it needs, as of the day, and move nothing that is there."""
        handled = set()
        while failure := self._install_with_needs(requirement):
            if failure.name in handled:
                return
            handled.add(failure.name)
            self._build_somehow(failure)

    def add_alone(self, requirement: str) -> None:
        """Install one release, and none of what it requires."""
        failure = self._install_pins([requirement])
        if failure:
            self._build_somehow(failure)

    def add_if_missing(self, needs: Mapping[str, Need]) -> None:
        for module, need in needs.items():
            if not any(module in installed.facts.modules for installed in read_distributions(self.interpreter, [])):
                self.add(str(need))

    def _install_postponed(self, name: str, requirement: str) -> None:
        self._build_somehow(BuildError("", name, requirement.partition("==")[2], requirement))
        if all(failure.name != name for failure in self.built.failed):
            self.add(requirement)

    def _install_pins(self, lines: list[str]) -> BuildError | None:
        try:
            self._install_as_of_the_day(lines, ["--no-deps"], self._solution.lock.versions)
        except BuildError as failure:
            return failure
        return None

    def _install_with_needs(self, requirement: str) -> BuildError | None:
        held = {}
        for installed in read_distributions(self.interpreter, []):
            if installed.facts.from_index:
                held[installed.facts.name] = installed.facts.version
        unbuilt = [failure.name for failure in self.built.failed]
        excluded = {LICENCE_PACKAGE, *self._solution.requirements.excluded} - self._departures.postponed.keys()
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            pins = [f"{name}=={version}" for name, version in held.items()]
            held_file = write_lines(Path(folder, "held.txt"), pins)
            excluded_file = write_lines(Path(folder, "excluded.txt"), [*excluded, *unbuilt])
            options = [f"--constraint={held_file}", f"--excludes={excluded_file}"]
            try:
                self._install_as_of_the_day([requirement], options, held)
            except BuildError as failure:
                return failure
            except ConflictError as conflict:
                self._departures.notes.append(f"{requirement} could not be added with all it needs: {conflict.reason}")
        return None

    def _build_somehow(self, failure: BuildError) -> None:
        """Try each way to build the package, and then a later release's wheel. Record the failure if none works."""
        self._say(f"{failure.name} needs other means to build; trying them")
        outputs = [str(failure)]
        for method in self._methods(failure):
            try:
                self._install([failure.requirement], ["--no-deps", *method.options])
            except (IndexUnavailableError, TimedOutError):
                raise
            except UvError as error:
                outputs.append(str(error))
            else:
                self.built.methods[failure.name] = method
                return
        if not self._take_a_later_wheel(failure):
            first_output = next(output for output in outputs if output)
            self.built.failed.append(BuildError(first_output, failure.name, failure.version, failure.requirement))
            self.built.absent_files += absent_files(failure.name, "\n".join(outputs), self._path)

    def _methods(self, failure: BuildError) -> Iterator[BuildMethod]:
        """Yield the ways to build that are worth a try, installing the tools for each just before it."""
        absent = absent_files(failure.name, str(failure), self._path)
        tools = [_TOOLS_ON_THE_INDEX[file] for file in absent if file in _TOOLS_ON_THE_INDEX]
        if tools:
            self._install_tools(tools)
            yield self.built.usual
        for day in days_of_tools(failure, self._solution.python):
            yield BuildMethod(day and day + timedelta(days=1))
        self._install_tools(["wheel"])
        yield BuildMethod(None, isolated=False)

    def _install_tools(self, requirements: list[str]) -> None:
        with contextlib.suppress(ConflictError):  # the build will then say what it lacks
            self._install(requirements, ["--only-binary=:all:"])

    def _take_a_later_wheel(self, failure: BuildError) -> bool:
        if not failure.version:
            return False
        later = first_wheel_from(failure.name, failure.version, self._solution.python.minor, self.built.sources)
        if not later:
            return False
        self._install([f"{failure.name}=={later}"], ["--no-deps", "--only-binary=:all:"])
        self._departures.moved[failure.name] = f"{failure.version} does not build here"
        return True

    def _install_as_of_the_day(self, lines: list[str], options: list[str], versions: Mapping[str, str]) -> None:
        """Install these lines with the releases of the day.

        The packages in `versions` may be newer. One that is also used to build another is no newer there.
        """
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            if self._day:
                ceilings = [f"{name}<={public(version)}" for name, version in versions.items()]
                ceilings_file = write_lines(Path(folder, "building.txt"), ceilings)
                options = [*options, f"--build-constraint={ceilings_file}"]
            self._install(lines, [*options, *dates_of(self._day, versions).options])

    def _install(self, lines: list[str], options: list[str]) -> None:
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            wanted = write_lines(Path(folder, "wanted.txt"), lines)
            command = ["pip", "install", f"--python={self.interpreter.executable}", f"--requirement={wanted}"]
            run_uv([*command, "--no-sources", *options], sources=self.built.sources, variables={"PATH": self._path})
