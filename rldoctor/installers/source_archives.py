"""Releases that have no wheel. An old one often fails with today's setuptools, and builds with that of its own day."""

import tempfile
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from typing import TypeVar

from rldoctor.base.system.debug import debug
from rldoctor.installers.mended_wheels import offer_mended_wheel
from rldoctor.installers.resolver import Dates, Target, published
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import BuildError, UvError
from rldoctor.model.pythons import released

OLDEST_BUILD_TOOLS = date(2019, 3, 1)  # before this day setuptools lacks the interface through which uv builds
_UNTIL_TOOLS_SUPPORT_A_PYTHON = timedelta(days=60)
Answer = TypeVar("Answer")


def day_of_its_tools(name: str, version: str, minor: str) -> date | None:
    """Give the day nearest to the release's own whose tools run on the Python of this minor release."""
    if not version:
        return None
    own = published(name, version)
    if not own:
        return None
    return max(own, OLDEST_BUILD_TOOLS, released(minor) + _UNTIL_TOOLS_SUPPORT_A_PYTHON)


def with_old_tools(work: Callable[[], Answer], target: Target) -> Answer:
    """Do some work with uv. If a release fails to build, build it with the tools of its own day, and start again."""
    rebuilt: set[str] = set()
    while True:
        try:
            return work()
        except BuildError as error:
            if error.requirement in rebuilt or not _build(error.name, error.version, target):
                raise
            rebuilt.add(error.requirement)


@cache
def _build(name: str, version: str, target: Target) -> bool:
    """Build a release with the tools of its day, and say whether that worked.

    The wheel stays in uv's cache, where the next command finds it.
    """
    try:
        python = run_uv(["python", "find", "--show-version", "--no-project", target.python])
        day = day_of_its_tools(name, version, ".".join(python.split(".")[:2]))
        if not day:
            return False
        debug(f"building {name} {version} with the tools of {day}")
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            options = ["--no-deps", f"--target={folder}", f"--python={target.python}", *Dates(day).options]
            try:
                run_uv(["pip", "install", *options, f"{name}=={version}"], prefix=target.prefix)
            except BuildError as build:
                if not (build.has_malformed_metadata and offer_mended_wheel(build, day, target)):
                    raise
    except UvError as error:
        debug(f"{name} {version} does not build that way either: {error.reason}")
        return False
    return True
