"""Asking the index, through uv, what a set of pins would install on a described machine."""

import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from rldoctor.base.text.reading import parse_toml
from rldoctor.diagnose.preinstall.forecast import applicable
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.preinstall.pythons import interpreter_request, python_is_guessed
from rldoctor.diagnose.preinstall.resolve_failures import told
from rldoctor.diagnose.preinstall.stand_ins import stand_in_index
from rldoctor.installers.source_archives import FailedBuild, failed_build
from rldoctor.installers.uv import UvError, run_uv
from rldoctor.model.commands import torch_index
from rldoctor.model.findings import Finding
from rldoctor.readers.specs.model import Pin, Spec, index_variant

_UV_PLATFORMS = {"linux": "x86_64-manylinux_2_39", "win32": "windows", "darwin": "macos"}
_RESULT = re.compile(r"^([a-z0-9-]+)==(\S+)(?:[ \t]*\n?[ \t]*# via (.*))?", re.MULTILINE)
_SETTINGS = {"UV_PYTHON_DOWNLOADS": "never", "MACOSX_DEPLOYMENT_TARGET": "15.0"}
_SECONDS = 600


@dataclass
class Resolution:
    pins: list[Pin] = field(default_factory=list)  # each stands at the line that brought it in
    from_source: list[str] = field(default_factory=list)  # the releases that have no wheel for the machine
    failure: Finding | None = None


class Resolver:
    """Resolves for one machine and Python. Use it in a `with` block."""

    def __init__(self, machine: Machine, python: str, say: Callable[[str], None]) -> None:
        self._machine, self._python, self._say = machine, python, say
        self._scratch = tempfile.TemporaryDirectory(prefix="rldoctor-")
        self._folder = Path(self._scratch.name)
        self._announced: set[str] = set()
        self._builder: str | None = None
        self._builds_are_faithful = False

    def __enter__(self) -> "Resolver":
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def resolve(self, spec: Spec, *, only_wheels: tuple[str, ...] = ()) -> Resolution:
        """Takes the steps in order. What conda, an image or a URL provides is kept as it is, and not sought."""
        pins = applicable(spec.needed, self._machine.interpreter(self._python))
        installed: dict[str, Pin] = {}
        sought: set[str] = set()
        for _, members in groupby(sorted(pins, key=lambda pin: pin.step), lambda pin: pin.step):
            step = list(members)
            installed |= {pin.name: pin for pin in step if not _is_on_an_index(pin)}
            asked = [pin for pin in step if _is_on_an_index(pin)]
            try:
                found = self._resolve_step(asked, spec, installed, only_wheels)
                if displaced := _displaced(installed, found, asked):
                    # pip leaves a release that fits in place, but uv can keep only one that some index has.
                    indexes = [*spec.extra_index_urls, stand_in_index(self._folder / "stand-ins", displaced)]
                    found = self._resolve_step(asked, replace(spec, extra_index_urls=indexes), installed, only_wheels)
            except UvError as error:
                faithful, guessed = self._builds_are_faithful, python_is_guessed(spec, self._machine)
                failure = told(error, asked, self._python, is_faithful=faithful, python_is_guessed=guessed)
                return Resolution(failure=failure)
            installed |= {pin.name: pin for pin in found}
            sought.update(pin.name for pin in found)
        from_index = [pin for pin in installed.values() if pin.name in sought and _is_on_an_index(pin)]
        return Resolution(list(installed.values()), self._without_wheels(from_index, spec))

    def _resolve_step(
        self, asked: list[Pin], spec: Spec, installed: dict[str, Pin], only_wheels: tuple[str, ...]
    ) -> list[Pin]:
        wanted = [pin for pin in asked if not pin.constraint]
        if not wanted:
            return []
        overrides = applicable(spec.overrides, self._machine.interpreter(self._python))
        # uv keeps the versions that it finds in its output file where it can, as an installer keeps what is there.
        kept = [
            replace(pin, extras=frozenset(), specifier=f"=={pin.version}") for pin in installed.values() if pin.version
        ]
        provided = [pin for pin in installed.values() if pin.url]
        arguments = [
            str(self._write("wanted.in", wanted)),
            f"--constraint={self._write('limits.txt', [pin for pin in asked if pin.constraint]).as_uri()}",
            f"--override={self._write('overrides.txt', overrides + _never(provided)).as_uri()}",
            f"--output-file={self._write('kept.txt', kept)}",
            "--annotation-style=line",
            *(["--no-deps"] if spec.complete or all(pin.no_deps for pin in wanted) else []),
            *(f"--only-binary={name}" for name in only_wheels),
        ]
        return _placed(self._compile(arguments, spec, asked), wanted, installed)

    def _compile(self, arguments: list[str], spec: Spec, pins: list[Pin]) -> str:
        """The first try has no build tools, so that it stops where a package's own code would have to run."""
        try:
            return self._uv([*arguments, "--no-build-isolation"], spec, pins)
        except UvError as error:
            if not (build := failed_build(error)):
                raise
        if self._went_back_to_source(build, spec, pins):
            try:
                return self._compile([*arguments, f"--only-binary={build.name}"], spec, pins)
            except UvError as error:
                if not error.unsatisfiable:
                    raise
        package = build.requirement
        if package not in self._announced:
            self._announced.add(package)
            self._say(f"{package} has no wheel: resolving runs its build code, and that of any other such package")
        return self._uv(arguments, spec, pins)

    def _went_back_to_source(self, build: FailedBuild, spec: Spec, pins: list[Pin]) -> bool:
        """To keep another package at its newest, uv may go back to a release from before this one had wheels."""
        ranges = [pin for pin in pins if pin.name == build.name and not pin.constraint]
        if not ranges or any(pin.version for pin in ranges):
            return False
        try:
            self._uv([str(self._write("alone.in", ranges)), "--no-deps", "--no-build-isolation"], spec, pins)
        except UvError:
            return False
        return True

    def _without_wheels(self, pins: list[Pin], spec: Spec) -> list[str]:
        if not pins:
            return []
        arguments = [str(self._write("found.in", pins)), "--no-deps", "--format=pylock.toml", "--no-build-isolation"]
        try:
            packages = parse_toml(self._uv(arguments, spec, pins), "uv's output").get("packages", [])
        except UvError:
            return []
        return [f"{each['name']} {each['version']}" for each in packages if not each.get("wheels")]

    def _uv(self, arguments: list[str], spec: Spec, pins: list[Pin]) -> str:
        version = self._machine.interpreter(self._python).version  # to uv, 3.6 would mean 3.6.0
        target = [f"--python-version={version}", f"--python-platform={_UV_PLATFORMS[self._machine.platform]}"]
        links = [url for url in spec.find_links if _is_address(url) and not _is_pytorchs(url)]
        return run_uv(
            ["pip", "compile", "--no-header", f"--python={self._empty_environment()}", *target, *arguments],
            index=" ".join(_indexes(spec, pins)) or None,
            timeout=_SECONDS,
            variables=_SETTINGS | ({"UV_FIND_LINKS": ",".join(links)} if links else {}),
        )

    def _empty_environment(self) -> str:
        """Packages are built with the described Python if this machine has it, and otherwise with rldoctor's own."""
        if self._builder is None:
            self._builder, minor = str(self._folder / "empty"), ".".join(self._python.split(".")[:2])
            try:
                run_uv(
                    ["venv", "--no-project", f"--python={interpreter_request(minor)}", self._builder],
                    variables=_SETTINGS,
                )
                self._builds_are_faithful = self._machine.platform == sys.platform
            except UvError:
                run_uv(["venv", "--no-project", f"--python={sys.executable}", self._builder])
        return self._builder

    def _write(self, name: str, pins: list[Pin]) -> Path:
        path = self._folder / name
        path.write_text("".join(f"{pin}; {pin.marker}\n" if pin.marker == _NOWHERE else f"{pin}\n" for pin in pins))
        return path


_NOWHERE = 'os_name == "none"'


def _never(pins: list[Pin]) -> list[Pin]:
    """Overrides that keep uv from seeking these on an index when another package requires them."""
    return [Pin(pin.name, "", pin.location, marker=_NOWHERE) for pin in pins]


def _is_on_an_index(pin: Pin) -> bool:
    return not (pin.conda or pin.url or pin.in_image)


def _displaced(installed: dict[str, Pin], found: list[Pin], asked: list[Pin]) -> list[Pin]:
    """The releases of conda's or an image's that a step would replace, though it does not name them."""
    unnamed = {pin.name for pin in found} - {pin.name for pin in asked}
    return [pin for pin in installed.values() if pin.name in unnamed and pin.version and not _is_on_an_index(pin)]


def _is_address(url: str) -> bool:
    return "://" in url and not re.search(r"[$\s]", url)


def _is_pytorchs(url: str) -> bool:
    return "//download.pytorch.org/" in url and "nightly" not in url


def _indexes(spec: Spec, pins: list[Pin]) -> list[str]:
    """The file's indexes, and PyTorch's for each build that it names. A mirror of PyTorch's is used if one is set."""
    named = [spec.index_url, *spec.extra_index_urls, *(pin.index for pin in pins)]
    urls = [url for url in named if url and _is_address(url) and "//pypi.org/" not in url]
    variants = [(pin.version or "").partition("+")[2] or pin.variant for pin in pins if pin.name.startswith("torch")]
    variants += [index_variant(url) for url in urls if _is_pytorchs(url)]
    others = [url for url in urls if not _is_pytorchs(url)]
    mirrored = set(map(index_variant, others))
    return list(dict.fromkeys([*others, *(torch_index(each) for each in variants if each and each not in mirrored)]))


def _placed(output: str, wanted: list[Pin], installed: dict[str, Pin]) -> list[Pin]:
    asked, rows = {pin.name: pin for pin in wanted}, _RESULT.findall(output)
    parents = {name: via.split(", ") for name, _, via in rows}

    def origin(name: str) -> Pin:
        family = [name]
        for each in family:
            if each in asked:
                return asked[each]
            family += [parent for parent in parents.get(each, []) if parent not in family]
        return wanted[0]

    found = []
    for name, version, _ in rows:
        old = installed.get(name)
        if name not in asked and old and old.version in (None, version):
            continue
        pin = asked.get(name) or Pin(name, "", origin(name).location, step=origin(name).step)
        # A build from another index says so in its version.
        variant = version.partition("+")[2] or None
        found.append(replace(pin, specifier=f"=={version}", variant=variant, marker="", is_found=True))
    return found
