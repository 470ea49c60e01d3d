"""Asking uv which releases meet some requirements. Every command resolves through here."""

import atexit
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any, Literal

from rldoctor.base.text.reading import parse_toml
from rldoctor.installers.uv import USERS_OWN, Sources, run_uv
from rldoctor.installers.uv_errors import ConflictError, IndexUnavailableError, UvError

EVERY_PACKAGE = ":all:"
_SECONDS = 1800
_UV_PLATFORMS = {"linux": "x86_64-manylinux_2_39", "win32": "windows", "darwin": "macos"}
_SETTINGS = {"UV_PYTHON_DOWNLOADS": "never"}
# An entry of uv's output: a name, then a version or an address, then the packages that require it.
_LOCKED = re.compile(r"^([a-z0-9-]+)(?:==(\S+)| @ (\S+))(?:[ \t]*\n?[ \t]*# via (.*))?", re.MULTILINE)


@dataclass(frozen=True)
class Target:
    """The Python for which releases are chosen."""

    python: str = sys.executable  # it also builds what has no wheel
    prefix: str = ""  # the environment whose pip.conf counts
    version: str | None = None  # for a described Python, such as 3.8.12
    platform: str | None = None  # for a described system, as sys.platform names it


@dataclass(frozen=True)
class Dates:
    """The last day on which a file may have been uploaded."""

    day: date | None = None  # None stands for today
    by_package: Mapping[str, date | None] = field(default_factory=dict)

    @property
    def options(self) -> list[str]:
        if not self.day:
            return []
        options = [f"--exclude-newer={_end_of(self.day)}"]
        for name, day in self.by_package.items():
            options.append(f"--exclude-newer-package={name}={_end_of(day) if day else 'false'}")
        return options


def _end_of(day: date) -> str:
    """Give the moment at which that day has ended in every time zone."""
    return f"{day + timedelta(days=1)}T12:00:00Z"


@dataclass(frozen=True)
class Query:
    """One question for the resolver. Each requirement is a line of a requirements file."""

    requirements: Sequence[str]
    constraints: Sequence[str] = ()
    overrides: Sequence[str] = ()  # they replace whatever any package requires of that name
    preferences: Sequence[str] = ()  # exact releases that are kept unless something rules them out
    excluded: Sequence[str] = ()  # names that are left out, whoever requires them
    build_constraints: Sequence[str] = ()
    dates: Dates = field(default_factory=Dates)
    pick: Literal["highest", "lowest", "lowest-direct"] = "highest"
    wheels_only: Sequence[str] = ()  # names, or EVERY_PACKAGE
    with_dependencies: bool = True
    may_build: bool = True  # if not, no package's code runs, and one whose metadata needs a build raises BuildError
    sources: Sources = USERS_OWN


@dataclass
class Lock:
    """Exact releases that go together."""

    versions: dict[str, str] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)  # of the packages that come from no index
    required_by: dict[str, list[str]] = field(default_factory=dict)

    @property
    def lines(self) -> dict[str, str]:
        """The requirement that installs each package."""
        lines = {name: f"{name}=={version}" for name, version in self.versions.items()}
        return lines | {name: f"{name} @ {address}" for name, address in self.addresses.items()}


@dataclass(frozen=True)
class Release:
    """What an index says about one release's files for the target."""

    name: str
    version: str
    day: date | None  # None where the index states no dates
    has_wheel: bool
    is_compiled: bool  # it has a wheel for one platform only
    file: Mapping[str, Any]  # the one that would be fetched: its url or path, and its size if that is stated


def resolve(query: Query, target: Target) -> Lock:
    """Choose releases that meet the query.

    Raises ConflictError, BuildError, IndexUnavailableError or another UvError.
    """
    lock = Lock()
    for name, version, address, parents in _LOCKED.findall(_compile(query, target, as_pylock=False)):
        if version:
            lock.versions[name] = version
        else:
            lock.addresses[name] = address
        lock.required_by[name] = parents.split(", ")
    return lock


def look_up(query: Query, target: Target) -> list[Release]:
    """Like `resolve`, but give the files of each release. It takes no preferences."""
    releases = []
    for package in parse_toml(_compile(query, target, as_pylock=True), "uv's output").get("packages", []):
        wheels = package.get("wheels", [])
        source = package.get("sdist") or package.get("archive") or {}
        days = [file["upload-time"].date() for file in [*wheels, source] if "upload-time" in file]
        is_compiled = any("-any.whl" not in wheel.get("url", wheel.get("path", "")) for wheel in wheels)
        file = wheels[-1] if wheels else source
        version = package.get("version", "")
        releases.append(Release(package["name"], version, min(days, default=None), bool(wheels), is_compiled, file))
    return releases


def published(name: str, version: str) -> date | None:
    """Give the day on which a release came out, for whichever Python, or None if the index does not show it."""
    day = _upload_day(f"{name}=={version}")
    if not day:
        return None
    # Files are sometimes uploaded again years later. Then the next series came long before them.
    parts = [int(digits) for digits in re.findall(r"\d+", version)[:2]]
    major, minor = [*parts, 0][:2]  # a version such as 3 counts as 3.0
    next_series = _upload_day(f"{name}=={major}.{minor + 1}.0") or _upload_day(f"{name}=={major}.{minor + 1}.1")
    if next_series and next_series < day - timedelta(days=300):
        return None
    return day


def _upload_day(requirement: str) -> date | None:
    """Learn a release's day by setting a date that rules it out, so that uv says when it came."""
    query = Query([requirement], dates=Dates(date(2000, 1, 1)), wheels_only=[EVERY_PACKAGE], with_dependencies=False)
    try:
        resolve(query, Target())
    except ConflictError as conflict:
        return conflict.upload_day
    except IndexUnavailableError:
        raise
    except UvError:
        pass
    return None


def write_lines(path: Path, lines: Iterable[str]) -> str:
    """Write the file, and name it as a URL, since uv splits some of its options at spaces."""
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path.as_uri()


def _compile(query: Query, target: Target, *, as_pylock: bool) -> str:
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as name:
        folder = Path(name)
        write_lines(folder / "wanted.in", query.requirements)
        command = ["pip", "compile", str(folder / "wanted.in"), "--no-header", "--no-sources"]
        command += [f"--resolution={query.pick}", *query.dates.options]
        command += [f"--only-binary={package}" for package in query.wheels_only]
        files = {
            "constraint": query.constraints,
            "override": query.overrides,
            "excludes": query.excluded,
            "build-constraint": query.build_constraints,
        }
        for option, lines in files.items():
            if lines:
                command.append(f"--{option}={write_lines(folder / f'{option}.txt', lines)}")
        if as_pylock:
            command.append("--format=pylock.toml")
        else:  # uv keeps the versions that it finds in its output file where it can
            write_lines(folder / "pins.txt", query.preferences)
            command += [f"--output-file={folder / 'pins.txt'}", "--annotation-style=line"]
        if not query.with_dependencies:
            command.append("--no-deps")
        if query.may_build:
            command.append(f"--python={target.python}")
        else:
            command += [f"--python={inert_environment()}", "--no-build-isolation"]
        variables = dict(_SETTINGS)
        if target.version:
            command.append(f"--python-version={target.version}")
        if target.platform:
            command.append(f"--python-platform={_UV_PLATFORMS[target.platform]}")
            variables["MACOSX_DEPLOYMENT_TARGET"] = "15.0"
        return run_uv(command, prefix=target.prefix, sources=query.sources, timeout=_SECONDS, variables=variables)


@cache
def inert_environment() -> str:
    """Make an environment whose Python answers uv's questions about itself, and ends at once if it is to build.

    uv's own --no-build would pass over such a release for an older one, where an installer would take it.
    """
    folder = Path(tempfile.mkdtemp(prefix="rldoctor-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    run_uv(["venv", "--no-project", f"--python={sys.executable}", str(folder / "inert")])
    for site in folder.glob("inert/[lL]ib/**/site-packages"):
        (site / "inert.pth").write_text("import os, sys; sys.flags.isolated or os._exit(1)\n", encoding="ascii")
    return str(folder / "inert")
