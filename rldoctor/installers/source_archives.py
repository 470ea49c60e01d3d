"""Releases that have no wheel. An old one often fails with today's setuptools, and builds with that of its own day."""

import tempfile
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from typing import TypeVar

from rldoctor.base.system.debug import debug
from rldoctor.installers.mended_wheels import offer_mended_wheel
from rldoctor.installers.resolver import Dates, Target, published
from rldoctor.installers.uv import USERS_OWN, Sources, run_uv
from rldoctor.installers.uv_errors import BuildError, UvError
from rldoctor.model.pythons import released

OLDEST_BUILD_TOOLS = date(2019, 3, 1)  # before this day setuptools lacks the interface through which uv builds
_UNTIL_TOOLS_SUPPORT_A_PYTHON = timedelta(days=60)
Answer = TypeVar("Answer")
_mended: set[tuple[str, str, str]] = set()  # each release is mended once for each Python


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
        except UvError as error:
            if mend_after(error, target):
                continue
            if not isinstance(error, BuildError) or error.requirement in rebuilt:
                raise
            if not _build(error.name, error.version, target):
                raise
            rebuilt.add(error.requirement)


def mend_after(error: UvError, target: Target, sources: Sources = USERS_OWN) -> bool:
    """If uv refused a release's metadata, offer it a mended wheel, and say whether another try is worth making."""
    name, _, version = (error.malformed_release or "").partition("==")
    if not version or (name, version, target.python) in _mended:
        return False
    _mended.add((name, version, target.python))
    return offer_mended_wheel(name, version, day_of_its_tools(name, version, _minor_of(target)), target, sources)


def _minor_of(target: Target) -> str:
    version = run_uv(["python", "find", "--show-version", "--no-project", target.python])
    return ".".join(version.split(".")[:2])


@cache
def _build(name: str, version: str, target: Target) -> bool:
    """Build a release with the tools of its day, and say whether that worked.

    The wheel stays in uv's cache, where the next command finds it.
    """
    try:
        day = day_of_its_tools(name, version, _minor_of(target))
        if not day:
            return False
        debug(f"building {name} {version} with the tools of {day}")
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            options = ["--no-deps", f"--target={folder}", f"--python={target.python}", *Dates(day).options]
            run_uv(["pip", "install", *options, f"{name}=={version}"], prefix=target.prefix)
    except UvError as error:
        debug(f"{name} {version} does not build that way either: {error.reason}")
        return mend_after(error, target)
    return True
