"""Releases that have no wheel. An old one often fails with today's setuptools, and builds with that of its own day."""

import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from pathlib import Path

from rldoctor.base.system.debug import debug
from rldoctor.installers.uv import UvError, run_uv
from rldoctor.model.pythons import released

OLDEST_BUILD_TOOLS = date(2019, 3, 1)  # before this day setuptools lacks the interface through which uv builds
_UNTIL_TOOLS_SUPPORT_A_PYTHON = timedelta(days=60)
_LOOKUP_SECONDS = 180
_FAILED = re.compile(r"Failed to (?:download and )?build\s+`(([a-z0-9-]+)(?:==([^`]+)|\s+@\s+[^`]+))`")
_NETWORK = re.compile(r"error sending request|Failed to fetch|HTTP status")


@dataclass(frozen=True)
class FailedBuild:
    name: str
    version: str  # empty for a package that comes from a URL or a folder
    requirement: str
    output: str

    @property
    def reason(self) -> str:
        """The last line that reads like an error, since what follows it is the tools' own advice."""
        lines = [line.strip() for line in self.output.partition("\nhint:")[0].splitlines() if line.strip()]
        errors = [line for line in lines if re.search(r"(?i)error|exception", line)]
        return (errors or lines)[-1][:300]


def failed_build(error: UvError) -> FailedBuild | None:
    """The release whose build failed, unless it was only its download that did."""
    found, uvs_own_words = _FAILED.search(str(error)), str(error).partition("[std")[0]
    if not found or _NETWORK.search(uvs_own_words):
        return None
    return FailedBuild(found[2], found[3] or "", " ".join(found[1].split()), str(error))


def published(name: str, version: str) -> date | None:
    """The day on which a release was uploaded. uv states it when it explains that a date has ruled the release out."""
    try:
        compile_one(f"{name}=={version}", ["--exclude-newer=2000-01-01", "--no-build"])
    except UvError as error:
        if found := re.search(r"published\s+at\s+(\d{4}-\d\d-\d\d)", str(error)):
            return date.fromisoformat(found[1])
    return None


def compile_one(requirement: str, options: Sequence[str]) -> str:
    """The pin that uv chooses for one requirement, without what it needs."""
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        wanted = Path(folder, "wanted.in")
        wanted.write_text(requirement, encoding="utf-8")
        plain = ["--no-deps", "--no-header", "--no-annotate", f"--python={sys.executable}"]
        return run_uv(["pip", "compile", str(wanted), *plain, *options], timeout=_LOOKUP_SECONDS)


def day_of_its_tools(name: str, version: str, minor: str) -> date | None:
    """The day nearest to the release's own whose tools run on the Python of this minor release."""
    own = published(name, version) if version else None
    earliest = max(OLDEST_BUILD_TOOLS, released(minor) + _UNTIL_TOOLS_SUPPORT_A_PYTHON)
    return max(own + timedelta(days=1), earliest) if own else None


def run_uv_building(arguments: Sequence[str], python: str, *, prefix: str, index: str | None = None) -> str:
    """Like run_uv, but a release that fails to build for `python` is given the tools of its own day."""
    rebuilt: set[str] = set()
    while True:
        try:
            return run_uv(arguments, prefix=prefix, index=index)
        except UvError as error:
            build = failed_build(error)
            if not build or build.requirement in rebuilt or not _build(build.name, build.version, python, prefix):
                raise
            rebuilt.add(build.requirement)


@cache
def _build(name: str, version: str, python: str, prefix: str) -> bool:
    """The wheel stays in uv's cache, where the next command finds it."""
    try:
        minor = ".".join(run_uv(["python", "find", "--show-version", "--no-project", python]).split(".")[:2])
        if not (day := day_of_its_tools(name, version, minor)):
            return False
        debug(f"building {name} {version} with the tools of {day}")
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            options = ["--no-deps", f"--target={folder}", f"--python={python}", f"--exclude-newer={day}"]
            run_uv(["pip", "install", *options, f"{name}=={version}"], prefix=prefix)
    except UvError as error:
        debug(f"{name} {version} does not build that way either: {error.reason}")
        return False
    return True
