"""Questions for the package index that run none of a package's code, so they may be asked before consent."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from rldoctor.base.system.debug import debug
from rldoctor.diagnose.collect.distributions import read_distribution
from rldoctor.installers.resolver import EVERY_PACKAGE, Dates, Query, Target, inert_environment, resolve
from rldoctor.installers.uv import Sources, run_uv
from rldoctor.installers.uv_errors import BuildError, ConflictError, IndexUnavailableError, UvError
from rldoctor.matrices.lookup import source_builds
from rldoctor.model.project import Need
from rldoctor.model.requirements import allows, public

_SECONDS = 180


def first_wheel_from(name: str, version: str, python: str, sources: Sources) -> str | None:
    """Give the earliest release, from that version on, that has a wheel for the Python of this minor release."""
    query = Query(
        [f"{name}>={public(version)}"],
        pick="lowest",
        wheels_only=[EVERY_PACKAGE],
        with_dependencies=False,
        sources=sources,
    )
    try:
        return resolve(query, Target(version=f"{python}.12")).versions.get(name)
    except ConflictError:
        return None


def newest_alone(name: str, query: Query, target: Target) -> str | None:
    """Give the release of this package that the query would get if it required nothing."""
    try:
        return resolve(replace(query, with_dependencies=False, may_build=False), target).versions.get(name)
    except BuildError as build:  # only its metadata would have taken a build
        return build.version
    except ConflictError:
        return None


def dead_pins(needs: Sequence[Need], target: Target, sources: Sources) -> list[Need]:
    """Find every exact pin that the index can't meet. Offered as mere preferences, those are the ones that uv drops."""
    pins = {need.name: need for need in needs if need.version and not need.source and not need.marker}
    wheels_only = [row.distribution for row in source_builds().values() if row.wheel_only]
    open_names = list(pins)
    taken: dict[str, str] = {}
    while open_names:
        preferences = [f"{name}=={pins[name].version}" for name in open_names]
        query = Query(
            open_names,
            preferences=preferences,
            wheels_only=wheels_only,
            with_dependencies=False,
            may_build=False,
            sources=sources,
        )
        try:
            taken |= resolve(query, target).versions
            break
        except BuildError as build:
            taken[build.name] = build.version
            answered = {build.name}
        except ConflictError as conflict:  # the index has no release of these at all
            answered = conflict.packages
        if answered.isdisjoint(open_names):
            return []
        open_names = [name for name in open_names if name not in answered]
    dead = []
    for name, need in pins.items():
        if name not in taken or not allows(need.specifier, taken[name]):
            dead.append(need)
    return dead


def provides(name: str, module: str, python: str, day: date | None) -> bool:
    """Say whether the distribution had a release by that day whose files hold the module.

    The day keeps out a name that someone has registered since. Unpacking a release runs nothing.
    """
    options = ["--no-deps", f"--python-version={python}", *Dates(day).options]
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        install = ["pip", "install", f"--target={folder}/site", *options]
        if not _attempt([*install, "--only-binary=:all:", f"--python={sys.executable}", "--", name]):
            # uv unpacks a source archive into its cache, and then the inert Python refuses to build it.
            inert = ["--no-build-isolation", f"--python={inert_environment()}", f"--cache-dir={folder}/cache"]
            _attempt([*install, *inert, "--", name])
            return any(_holds(metadata.parent, module) for metadata in Path(folder).rglob("PKG-INFO"))
        installed = [read_distribution(str(path)) for path in Path(folder).glob("site/*.dist-info")]
        return any(module in distribution.facts.modules for distribution in installed)


def _attempt(command: list[str]) -> bool:
    try:
        run_uv(command, timeout=_SECONDS)
    except IndexUnavailableError:
        raise
    except UvError as error:
        debug(f"{command[-1]} was not installed for a look at its files: {error.reason}")
        return False
    return True


def _holds(source: Path, module: str) -> bool:
    places = [source / module, source / "src" / module]
    return any((place / "__init__.py").exists() or place.with_suffix(".py").exists() for place in places)
