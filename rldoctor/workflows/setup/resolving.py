"""One question to uv: which releases meet these wishes on this Python?"""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from rldoctor.installers.source_archives import OLDEST_BUILD_TOOLS
from rldoctor.installers.uv import run_uv
from rldoctor.matrices.lookup import source_builds
from rldoctor.model.commands import torch_index
from rldoctor.model.project import LICENCE_PACKAGE, Need
from rldoctor.workflows.setup.pythons import Python

_BUILD_TOOLS = ("setuptools", "wheel", "pip")
_SECONDS = 1800


@dataclass(frozen=True)
class Sources:
    """Where packages come from, besides the user's own indexes."""

    indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    torch_variant: str | None = None

    def run_uv(self, arguments: list[str], variables: Mapping[str, str] | None = None) -> str:
        indexes = [*([torch_index(self.torch_variant)] if self.torch_variant else []), *self.indexes]
        links = [f"--find-links={url}" for url in self.find_links]
        # A repository that is private or gone would ask for a password that nobody can type.
        variables = {"GIT_TERMINAL_PROMPT": "0", **(variables or {})}
        return run_uv([*arguments, *links], index=" ".join(indexes) or None, timeout=_SECONDS, variables=variables)


@dataclass(frozen=True)
class Wishes:
    needs: tuple[Need, ...]
    day: date | None = None
    constraints: tuple[str, ...] = ()
    preferences: tuple[str, ...] = ()  # versions that are kept unless something rules them out
    overrides: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    lowest: bool = False  # take the lowest release that each need allows
    sources: Sources = Sources()


@dataclass(frozen=True)
class Resolution:
    python: Python
    wishes: Wishes
    versions: dict[str, str]
    addresses: dict[str, str]  # of the packages that come from no index

    @property
    def lines(self) -> dict[str, str]:
        """The requirement that installs each package."""
        exact = {name: f"{name}=={version}" for name, version in self.versions.items()}
        return exact | {name: f"{name} @ {address}" for name, address in self.addresses.items()}


def resolve(wishes: Wishes, python: Python) -> Resolution:
    """Raises UvError. A package that has only a source archive is asked for its metadata, which runs its code."""
    pinned = {need.name: need.version for need in wishes.needs if need.version and not need.marker}
    exempt = [need.name for need in wishes.needs if need.version]
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as name:
        folder = Path(name)
        arguments = [
            *("pip", "compile", write_lines(folder / "wanted.in", map(requirement_line, wishes.needs))),
            f"--constraint={as_uri(folder / 'constraints.txt', wishes.constraints)}",
            f"--override={as_uri(folder / 'overrides.txt', wishes.overrides)}",
            f"--excludes={as_uri(folder / 'excluded.txt', [LICENCE_PACKAGE, *wishes.excluded])}",
            f"--output-file={write_lines(folder / 'pins.txt', wishes.preferences)}",
            *(f"--python={python.executable}", "--no-header", "--no-annotate", "--no-sources"),
            *(f"--only-binary={row.distribution}" for row in source_builds().values() if row.wheel_only),
            *(["--resolution=lowest-direct"] if wishes.lowest else []),
            *dated(wishes.day, exempt, pinned, folder),
        ]
        output = wishes.sources.run_uv(arguments)
    versions = dict(re.findall(r"^([a-z0-9-]+)==(\S+)", output, re.MULTILINE))
    return Resolution(python, wishes, versions, dict(re.findall(r"^([a-z0-9-]+) @ (\S+)", output, re.MULTILINE)))


def dated(day: date | None, exempt: Iterable[str], versions: Mapping[str, str], folder: Path) -> list[str]:
    """uv's options for taking packages, and the tools that build them, as of a day.

    The exempt packages may be newer. Where one of them is also used to build another, it is held to its version.
    """
    if not day:
        return []
    days = dict.fromkeys(_BUILD_TOOLS, str(max(day, OLDEST_BUILD_TOOLS))) | dict.fromkeys(exempt, "false")
    ceilings = [f"{name}<={version.partition('+')[0]}" for name, version in versions.items()]
    return [
        f"--exclude-newer={day}",
        *(f"--exclude-newer-package={name}={until}" for name, until in days.items()),
        f"--build-constraint={as_uri(folder / 'building.txt', ceilings)}",
    ]


def requirement_line(need: Need) -> str:
    """A source is given without its name, which may be only a guess."""
    return (need.source if need.source and not need.extras else str(need)) + (
        f" ; {need.marker}" if need.marker else ""
    )


def write_lines(path: Path, lines: Iterable[str]) -> str:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return os.fspath(path)


def as_uri(path: Path, lines: Iterable[str]) -> str:
    """Writes the file, and names it as a URL, since uv splits these options at spaces."""
    return Path(write_lines(path, lines)).as_uri()
