"""Requirements that name a URL, a repository or a folder in place of a release on an index."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from rldoctor.base.errors import UsageError
from rldoctor.model.findings import Location
from rldoctor.model.requirements import is_valid_name, normalised, sorted_extras
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import MOST_REQUIREMENT_CHARACTERS, Pin, Spec, all_of, pin_of

_WHEEL = re.compile(r"(?:^|[/\\@ ])([\w.]+)-(\d[\w.+!]*)-[^/\\]+\.whl")
_REMOTE = re.compile(r"[a-z+]+://|git\+|git@|file:", re.IGNORECASE)
_LOCAL = re.compile(r"[.~/\\]|[A-Za-z]:[/\\]|[\w.-]+[/\\]|\S+\.(whl|zip|tar\.gz|tgz)$")
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def source_pin(line: str, where: Location, *, editable: bool = False) -> Pin | None:
    """Reads a requirement in any form that pip takes. Only a wheel's name tells its version."""
    if len(line) > MOST_REQUIREMENT_CHARACTERS:
        return None
    is_address = bool(_REMOTE.match(line) or _LOCAL.match(line))
    pin = None
    if " @" in line or not is_address:
        pin = pin_of(line, where)
    if pin and not pin.url and not editable:
        return pin
    if not (pin and pin.url):
        if not (editable or is_address):
            return None
        pin = _unnamed(line, where)
    wheel = _WHEEL.search(unquote(pin.source or ""))
    if wheel:
        release = pin_of(f"{wheel[1]}=={wheel[2]}", where)
        if release:
            pin = replace(pin, name=release.name, specifier=release.specifier)
    return replace(pin, editable=editable)


def _unnamed(line: str, where: Location) -> Pin:
    """Reads a bare URL or path, which may be followed by extras and a marker."""
    source, _, marker = line.partition("; ")
    source = source.strip()
    address = source
    extras: tuple[str, ...] = ()
    brackets = re.search(r"\[([\w, .-]*)\]$", source)
    if brackets:
        address = source[: brackets.start()]
        extras = sorted_extras(normalised(extra.strip()) for extra in brackets[1].split(","))
    name = normalised(_guess_name(address))
    if not is_valid_name(name):
        name = "local-project"
    return Pin(name, "", location=where, extras=extras, marker=marker.strip(), url=True, source=source)


def _guess_name(address: str) -> str:
    """Returns the name after `egg=`, or else the last part of the path without its version and suffix."""
    egg = re.search(r"[#&]egg=([\w.-]+)", address)
    if egg:
        return egg[1]
    path = re.split(r"[#?]|\.git\b|/(?:archive|tarball|zipball)/|(?<!git)@", address)[0]
    last_part = path.replace("\\", "/").rstrip("/.").rpartition("/")[2]
    return re.split(r"-\d|\.tar|\.zip", last_part)[0]


def local_path(pin: Pin) -> str | None:
    """Returns the folder or file that a pin names, if it is not at a remote address."""
    # This drops `name @` from the start, and the extras and the fragment from the end.
    address = re.sub(r"^[\w.-]+(\[.*?\])? ?@ ?(?=file:|[./])|\[[\w, .-]*\]$|#.*", "", pin.source or "")
    if address.startswith("file:"):
        return unquote(re.sub(r"^file:(//)?", "", address))
    if not address or "://" in address or _REMOTE.match(address):
        return None
    return address.replace("\\", "/")


def first_file(folder: Path, names: tuple[str, ...]) -> Path | None:
    """Returns the first of these files that the folder holds."""
    for name in names:
        if (folder / name).is_file():
            return folder / name
    return None


def project_in(folder: Path, pin: Pin, includes: Includes) -> Spec | None:
    """Returns what installing the project in a folder installs, with the pin's extras: itself and what it requires."""
    file = first_file(folder, PROJECT_FILES)
    if file is None:
        return None
    if any(includes.is_open(folder / name) for name in PROJECT_FILES):
        return Spec(pins=[replace(pin, is_followed=True)])
    try:
        project = includes.read(file, pin.location)
    except UsageError as error:
        return Spec(pins=[pin], unread=[(pin.location, str(error))])
    pins = [replace(pin, name=project.name or pin.name, is_followed=True)]
    unread = list(project.unread)
    if not pin.no_deps:
        for need in with_groups(project, frozenset(pin.extras)):
            pins.append(replace(need, marker=all_of(pin.marker, need.marker), group=pin.group))
        for group in _groups_reached(project, frozenset(pin.extras)):
            unread += project.unread_extras.get(group or "", [])
    return Spec(pins=pins, unread=unread, python=project.python)


def with_groups(project: Spec, groups: frozenset[str]) -> list[Pin]:
    """Returns the pins of an install with these extras or groups."""
    chosen = []
    for pins in _groups_reached(project, groups).values():
        chosen += [replace(pin, group=None) for pin in pins]
    return chosen


def _groups_reached(project: Spec, groups: frozenset[str]) -> dict[str | None, list[Pin]]:
    """Returns the pins of each of these groups, and of the project's other extras that they name in turn."""
    by_group: dict[str | None, list[Pin]] = {}
    for pin in project.pins:
        by_group.setdefault(pin.group, []).append(pin)
    reached: dict[str | None, list[Pin]] = {}
    pending = [*sorted(groups), None]
    while pending:
        group = pending.pop()
        pins = reached.setdefault(group, [])
        for pin in by_group.pop(group, []):
            if pin.name == project.name and not pin.conda:
                pending += sorted(pin.extras)
            else:
                pins.append(pin)
    return reached
