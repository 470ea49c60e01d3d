"""What each installer's command does to an environment."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.model.torch_indexes import public_torch_index
from rldoctor.readers.specs import conda_lists
from rldoctor.readers.specs.arguments import Arguments
from rldoctor.readers.specs.conda import conda_spec, match_spec
from rldoctor.readers.specs.includes import Includes, Reader
from rldoctor.readers.specs.model import Pin, Spec
from rldoctor.readers.specs.requirements import RequirementLines, add_index_option
from rldoctor.readers.specs.shell_grammar import Word
from rldoctor.readers.specs.sources import local_path, project_in, source_pin, with_groups
from rldoctor.readers.specs.steps import Installed

_INDEX_VARIABLES = {
    "PIP_INDEX_URL": "--index-url",
    "PIP_EXTRA_INDEX_URL": "--extra-index-url",
    "PIP_FIND_LINKS": "--find-links",
    "UV_DEFAULT_INDEX": "--index-url",
    "UV_INDEX_URL": "--index-url",
    "UV_EXTRA_INDEX_URL": "--extra-index-url",
}
# The files that each manager installs from, best first.
_MANAGERS_FILES = {
    "uv": ("uv.lock", "pyproject.toml"),
    "poetry": ("poetry.lock", "pyproject.toml"),
    "pdm": ("pdm.lock", "pyproject.toml"),
    "pipenv": ("Pipfile.lock", "Pipfile"),
    "pixi": ("pixi.toml", "pyproject.toml"),
}


class Installs:
    def __init__(self, spec: Spec, includes: Includes, find: Callable[[str], Path | None]) -> None:
        self.spec = spec
        self.installed = Installed()
        self._includes = includes
        self._find = find
        self.installed.install(spec.pins)

    def finish(self) -> Spec:
        return replace(self.spec, pins=self.installed.pins)

    def not_read(self, where: Location, text: str) -> None:
        self.spec.unread.append((where, text))

    def use_python(self, version: str) -> None:
        self.spec.python = version
        self.spec.brings_python = True

    def pip(self, arguments: Arguments, where: Location, variables: dict[str, str], *, is_uv: bool = False) -> None:
        verb, names = _verb(arguments)
        if verb == "uninstall":
            for name in names:
                self.installed.remove(normalised(name.text))
        if verb not in ("install", "sync"):
            return
        lines = RequirementLines(self._includes)
        no_deps = arguments.has("--no-deps", "--no-dependencies")
        _add_indexes(lines.spec, arguments, variables)

        files = arguments.values("-r", "--requirement", "--requirements")
        if verb == "sync":
            files += names
        for word in files:
            self._add_file(lines, word, where, constraint=False)
        for word in arguments.values("-c", "--constraint", "--constraints"):
            self._add_file(lines, word, where, constraint=True)
        if verb == "install":
            for word in names:
                self._add_requirement(lines.spec, word, where, editable=False, no_deps=no_deps)
        for word in arguments.values("-e", "--editable"):
            self._add_requirement(lines.spec, word, where, editable=True, no_deps=no_deps)

        added = lines.spec
        added.apply_indexes(first_index_wins=is_uv)
        if not (names or files or added.pins or added.unread):
            self.not_read(where, "an install whose packages come from another command")
        # An index that one command names is not the whole script's.
        self.spec.take_options(replace(added, index_url=None))
        if added.index_url:
            self.spec.extra_index_urls.append(added.index_url)
        upgrade = arguments.has("-U", "--upgrade", "--force-reinstall", "--reinstall", "-I", "--ignore-installed")
        self.installed.install([replace(pin, no_deps=no_deps) for pin in added.pins], upgrade=upgrade)

    def conda(self, arguments: Arguments, where: Location) -> None:
        verb, names = _verb(arguments)
        if verb == "env" and names and names[0].text in ("create", "update"):
            for file in arguments.values("-f", "--file") or [Word("environment.yml", where.line)]:
                self._install_file([file.text], where)
            return
        if verb not in ("install", "create", "remove", "uninstall"):
            return
        requirements = []
        for word in names:
            place = replace(where, line=word.line)
            if found := match_spec(word.text, place):
                requirements.append(found)
            else:
                self.not_read(place, word.text)
        added = conda_spec(requirements)
        if verb in ("remove", "uninstall"):
            for pin in added.pins:
                self.installed.remove(pin.name)
            return
        added.channels = [word.text for word in arguments.values("-c", "--channel")]
        self._take(added, added.pins)
        for file in arguments.values("-f", "--file"):
            is_yaml = file.text.endswith((".yml", ".yaml"))
            self._install_file([file.text], where, reader=None if is_yaml else conda_lists.read)

    def manager(self, name: str, arguments: Arguments, where: Location) -> None:
        verb, names = _verb(arguments)
        for python in arguments.values("-p", "--python"):
            if re.fullmatch(r"\d\.\d+(\.\d+)?", python.text):
                self.use_python(python.text)
        if verb == "add" or (name == "pipenv" and verb == "install" and names):
            self.pip(replace(arguments, plain=[Word("install", where.line), *names]), where, {})
        elif verb in ("install", "sync"):
            self._install_file(list(_MANAGERS_FILES[name]), where, groups=_chosen_groups(arguments))
            if arguments.has("--all-extras", "--all-groups"):
                self.not_read(where, f"the extras and groups of {name} {verb}")

    def system(self, arguments: Arguments) -> None:
        verb, names = _verb(arguments)
        if verb in ("install", "add"):
            self.spec.system_packages += [word.text.partition("=")[0] for word in names if "$" not in word.text]

    def _add_file(self, lines: RequirementLines, word: Word, where: Location, *, constraint: bool) -> None:
        file = self._find(word.text)
        place = replace(where, line=word.line)
        if file is None or not file.is_file():
            flag = "-c" if constraint else "-r"
            self.not_read(place, f"{flag} {word.text}")
        elif file.suffix == ".toml":
            self._install_file([word.text], place)
        else:
            try:
                lines.add_file(file, place, constraint=constraint)
            except UsageError as error:
                self.not_read(place, str(error))

    def _add_requirement(self, spec: Spec, word: Word, where: Location, *, editable: bool, no_deps: bool) -> None:
        place = replace(where, line=word.line)
        pin = None if "$" in word.text else source_pin(word.text, place, editable=editable)
        if pin is None:
            self.not_read(place, word.text)
            return
        project = self._local_project(replace(pin, no_deps=no_deps))
        if project:
            spec.pins += project.pins
            spec.unread += project.unread
        else:
            spec.pins.append(pin)

    def _local_project(self, pin: Pin) -> Spec | None:
        """Reads the project in the folder that the pin names, if there is one."""
        path = local_path(pin)
        if not path:
            return None
        folder = self._find(path)
        if not folder:
            return None
        return project_in(folder, pin, self._includes)

    def _find_first(self, names: list[str]) -> Path | None:
        for name in names:
            file = self._find(name)
            if file:
                return file
        return None

    def _install_file(
        self, names: list[str], where: Location, *, reader: Reader | None = None, groups: frozenset[str] = frozenset()
    ) -> None:
        """Installs from the first of these files that is there."""
        file = self._find_first(names)
        if file is None:
            self.not_read(where, names[-1])
            return
        try:
            added = self._includes.read(file, where, reader)
        except UsageError as error:
            self.not_read(where, str(error))
            return
        self._take(added, [replace(pin, no_deps=added.complete) for pin in with_groups(added, groups)])

    def _take(self, added: Spec, pins: list[Pin]) -> None:
        if added.brings_python and added.python:
            self.use_python(added.python)
        self.spec.take_options(added)
        self.installed.install(pins)


def _verb(arguments: Arguments) -> tuple[str, list[Word]]:
    """Returns the subcommand, such as `install`, and the plain words after it."""
    if not arguments.plain:
        return "", []
    return arguments.plain[0].text, arguments.plain[1:]


def _add_indexes(spec: Spec, arguments: Arguments, variables: dict[str, str]) -> None:
    """Notes where a pip command looks for packages, by the variables and then by its options."""
    for variable, flag in _INDEX_VARIABLES.items():
        for url in variables.get(variable, "").split():
            add_index_option(spec, flag, url)
    for option in arguments.options:
        add_index_option(spec, option.flag, option.value.text)
    for backend in arguments.values("--torch-backend"):
        if backend.text != "auto":
            spec.extra_index_urls.append(public_torch_index(backend.text))


def _chosen_groups(arguments: Arguments) -> frozenset[str]:
    groups = set()
    for word in arguments.values("--extra", "--extras", "-E", "--group", "--with"):
        for group in re.split("[ ,]", word.text):
            groups.add(normalised(group))
    return frozenset(groups)
