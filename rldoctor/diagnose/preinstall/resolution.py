"""Asking the index, through uv, what a set of pins would install on a described machine."""

import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.forecast import applicable
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.preinstall.pythons import python_is_guessed
from rldoctor.diagnose.preinstall.resolve_failures import finding_for
from rldoctor.installers import pythons
from rldoctor.installers.resolver import Lock, Query, Target, look_up, resolve
from rldoctor.installers.stubs import stub_index
from rldoctor.installers.uv import Sources
from rldoctor.installers.uv_errors import BuildError, ConflictError, UvError
from rldoctor.model.findings import Finding
from rldoctor.model.requirements import bare, normalised
from rldoctor.model.torch_indexes import torch_index
from rldoctor.readers.specs.model import Pin, Spec, index_variant


@dataclass
class Resolution:
    pins: list[Pin] = field(default_factory=list)  # each stands at the line that brought it in
    from_source: list[str] = field(default_factory=list)  # the releases that have no wheel for the machine
    unread: list[str] = field(default_factory=list)  # those of them whose requirements only a build would show
    failure: Finding | None = None


class SpecResolver:
    """Resolves files for one machine and Python. Unless it may build, it runs no package's code."""

    def __init__(self, machine: Machine, python: str, say: Callable[[str], None], *, may_build: bool = True) -> None:
        self._machine = machine
        self._python = python
        self._say = say
        self._may_build = may_build
        self._interpreter = machine.interpreter(python)
        # The version is given in full, since to uv 3.6 would mean 3.6.0.
        self._target = Target(version=self._interpreter.version, platform=machine.platform)
        self._announced: set[str] = set()
        self._unbuilt: dict[str, str] = {}  # the releases whose metadata would have taken a build
        self._unread: set[str] = set()  # those of them whose requirements the tables do not have either

    def resolve(self, spec: Spec, *, only_wheels: tuple[str, ...] = ()) -> Resolution:
        """Resolve the steps in order. What conda, an image or a URL provides is kept as it is, and not sought."""
        pins = sorted(applicable(spec.needed, self._interpreter), key=lambda pin: pin.step)
        installed: dict[str, Pin] = {}
        sought: set[str] = set()
        for _, members in groupby(pins, lambda pin: pin.step):
            asked = []
            for pin in members:
                if _is_on_an_index(pin):
                    asked.append(pin)
                else:
                    installed[pin.name] = pin
            try:
                found = self._resolve_step(asked, spec, installed, only_wheels)
            except UvError as error:
                is_faithful = self._machine.platform == sys.platform and self._builder() is not None
                is_guessed = python_is_guessed(spec, self._machine)
                failure = finding_for(error, asked, self._python, is_faithful=is_faithful, python_is_guessed=is_guessed)
                return Resolution(failure=failure)
            for pin in found:
                installed[pin.name] = pin
                sought.add(pin.name)
        from_index = [pin for pin in installed.values() if pin.name in sought and _is_on_an_index(pin)]
        unbuilt = {name: f"{name} {version}" for name, version in self._unbuilt.items()}
        from_source = [*unbuilt.values(), *self._without_wheels(from_index, spec)]
        return Resolution(list(installed.values()), from_source, [unbuilt[name] for name in sorted(self._unread)])

    def _resolve_step(
        self, asked: list[Pin], spec: Spec, installed: dict[str, Pin], only_wheels: tuple[str, ...]
    ) -> list[Pin]:
        wanted = [pin for pin in asked if not pin.constraint]
        if not wanted:
            return []
        query = Query(
            [str(pin) for pin in wanted],
            constraints=[str(pin) for pin in asked if pin.constraint],
            overrides=[str(pin) for pin in applicable(spec.overrides, self._interpreter)],
            # An installer keeps what is there.
            preferences=[f"{pin.name}=={pin.version}" for pin in installed.values() if pin.version],
            excluded=[pin.name for pin in installed.values() if pin.url],
            wheels_only=only_wheels,
            with_dependencies=not (spec.complete or all(pin.no_deps for pin in wanted)),
            may_build=False,
            sources=_sources(spec, asked),
        )
        found = _placed(self._lock(query, wanted), wanted, installed)
        displaced = _displaced(installed, found, asked)
        if not displaced:
            return found
        # pip leaves a release that fits in place, but uv can keep only one that some index has.
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            stubs = stub_index(Path(folder), {pin.name: pin.version or "" for pin in displaced})
            sources = replace(query.sources, indexes=(*query.sources.indexes, stubs))
            return _placed(self._lock(replace(query, sources=sources), wanted), wanted, installed)

    def _lock(self, query: Query, wanted: list[Pin]) -> Lock:
        """Resolve the query. The first try stops where a package's own code would have to run."""
        try:
            return resolve(query, self._target)
        except BuildError as error:
            build = error
        if self._went_back_to_source(build.name, query, wanted):
            try:
                return self._lock(replace(query, wheels_only=[*query.wheels_only, build.name]), wanted)
            except ConflictError:
                pass  # so the source archive is the only way
        if not self._may_build:
            if build.name in query.excluded:
                raise build
            return self._lock_around(build, query, wanted)
        if build.requirement not in self._announced:
            self._announced.add(build.requirement)
            self._say(f"{build.requirement} has no wheel: resolving runs its build code, and that of any other such")
        target = replace(self._target, python=self._builder() or sys.executable)
        return resolve(replace(query, may_build=True), target)

    def _lock_around(self, build: BuildError, query: Query, wanted: list[Pin]) -> Lock:
        """Resolve without reading that release. What the tables know it to require stands in for its metadata."""
        row = releases.release(build.name, build.version)
        has_extras = any(pin.extras for pin in wanted if pin.name == build.name)
        self._unbuilt[build.name] = build.version
        if not row or not row.requires or has_extras:
            self._unread.add(build.name)
        known = []
        if query.with_dependencies:
            known = releases.requirements(build.name, build.version, self._interpreter)
        requirements = [*query.requirements, *map(bare, known)]
        lock = self._lock(replace(query, requirements=requirements, excluded=[*query.excluded, build.name]), wanted)
        lock.versions[build.name] = build.version
        for need in known:
            lock.required_by.setdefault(normalised(need.name), []).append(build.name)
        return lock

    def _went_back_to_source(self, name: str, query: Query, wanted: list[Pin]) -> bool:
        """Tell whether the package, asked for alone, would need no build.

        To keep another package at its newest, uv may go back to a release from before this one had wheels.
        """
        ranges = [pin for pin in wanted if pin.name == name]
        if not ranges or any(pin.version for pin in ranges) or name in query.wheels_only:
            return False
        alone = Query([str(pin) for pin in ranges], with_dependencies=False, may_build=False, sources=query.sources)
        try:
            resolve(alone, self._target)
        except UvError:
            return False
        return True

    def _without_wheels(self, pins: list[Pin], spec: Spec) -> list[str]:
        lines = [str(pin) for pin in pins if pin.name not in self._unbuilt]
        query = Query(lines, with_dependencies=False, may_build=False, sources=_sources(spec, pins))
        if not lines:
            return []
        try:
            found = look_up(query, self._target)
        except UvError:
            return []
        return [f"{release.name} {release.version}" for release in found if not release.has_wheel]

    def _builder(self) -> str | None:
        """Give the described Python, if this machine has it."""
        found = pythons.installed(self._interpreter.minor)
        return found.executable if found else None


def _is_on_an_index(pin: Pin) -> bool:
    return not (pin.conda or pin.url or pin.in_image)


def _displaced(installed: dict[str, Pin], found: list[Pin], asked: list[Pin]) -> list[Pin]:
    """Return the releases of conda's or an image's that a step would replace, though it does not name them."""
    unnamed = {pin.name for pin in found} - {pin.name for pin in asked}
    return [pin for pin in installed.values() if pin.name in unnamed and pin.version and not _is_on_an_index(pin)]


def _is_address(url: str) -> bool:
    return "://" in url and not re.search(r"[$\s]", url)


def _is_pytorchs(url: str) -> bool:
    return "//download.pytorch.org/" in url and "nightly" not in url


def _sources(spec: Spec, pins: list[Pin]) -> Sources:
    """Return the file's indexes, and PyTorch's for each build that it names.

    A mirror of PyTorch's is used if one is set.
    """
    variants: list[str | None] = []
    for pin in pins:
        if pin.name.startswith("torch"):
            label = (pin.version or "").partition("+")[2]
            variants.append(label or pin.variant)
    pins_indexes = [pin.index for pin in pins]
    indexes = []
    for url in [spec.index_url, *spec.extra_index_urls, *pins_indexes]:
        if not url or not _is_address(url) or "//pypi.org/" in url:
            continue
        if _is_pytorchs(url):
            variants.append(index_variant(url))
        else:
            indexes.append(url)
    mirrored = set(map(index_variant, indexes))
    for variant in variants:
        if variant and variant not in mirrored:
            indexes.append(torch_index(variant))
    links = [url for url in spec.find_links if _is_address(url) and not _is_pytorchs(url)]
    return Sources(tuple(dict.fromkeys(indexes)), tuple(links))


def _placed(lock: Lock, wanted: list[Pin], installed: dict[str, Pin]) -> list[Pin]:
    """Give each release the line of the file that brought it in."""
    asked = {pin.name: pin for pin in wanted}
    found = []
    for name, version in lock.versions.items():
        old = installed.get(name)
        if name not in asked and old and old.version in (None, version):
            continue
        origin = _origin(name, lock, asked) or wanted[0]
        pin = asked.get(name) or Pin(name, location=origin.location, step=origin.step)
        variant = version.partition("+")[2] or None  # a build from another index says so in its version
        found.append(replace(pin, specifier=f"=={version}", variant=variant, marker="", is_found=True))
    return found


def _origin(name: str, lock: Lock, asked: dict[str, Pin]) -> Pin | None:
    users = [name]
    for user in users:  # it grows as their own users are found
        if user in asked:
            return asked[user]
        users += [parent for parent in lock.required_by.get(user, []) if parent not in users]
    return None
