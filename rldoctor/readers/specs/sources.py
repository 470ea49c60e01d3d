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
    named = pin_of(line, where) if " @" in line or not (_REMOTE.match(line) or _LOCAL.match(line)) else None
    if named and not named.url and not editable:
        return named
    if not (named and named.url):
        if not (editable or _REMOTE.match(line) or _LOCAL.match(line)):
            return None
        named = _unnamed(line, where)
    wheel = _WHEEL.search(unquote(named.source or ""))
    if wheel and (release := pin_of(f"{wheel[1]}=={wheel[2]}", where)):
        named = replace(named, name=release.name, specifier=release.specifier)
    return replace(named, editable=editable)


def _unnamed(line: str, where: Location) -> Pin:
    source, _, marker = (part.strip() for part in line.partition("; "))
    extras = re.search(r"\[([\w, .-]*)\]$", source)
    address = source[: extras.start()] if extras else source
    if egg := re.search(r"[#&]egg=([\w.-]+)", address):
        guess = egg[1]
    else:
        path = re.split(r"[#?]|\.git\b|/(?:archive|tarball|zipball)/|(?<!git)@", address)[0]
        guess = re.split(r"-\d|\.tar|\.zip", path.replace("\\", "/").rstrip("/.").rpartition("/")[2])[0]
    name = normalised(guess)
    return Pin(
        name if is_valid_name(name) else "local-project",
        "",
        location=where,
        extras=sorted_extras(normalised(extra.strip()) for extra in extras[1].split(",")) if extras else (),
        marker=marker,
        url=True,
        source=source,
    )


def local_path(pin: Pin) -> str | None:
    """The folder or file that a pin names, if it is not at a remote address."""
    address = re.sub(r"^[\w.-]+(\[.*?\])? ?@ ?(?=file:|[./])|\[[\w, .-]*\]$|#.*", "", pin.source or "")
    if address.startswith("file:"):
        return unquote(re.sub(r"^file:(//)?", "", address))
    return None if not address or "://" in address or _REMOTE.match(address) else address.replace("\\", "/")


def project_in(folder: Path, pin: Pin, includes: Includes) -> Spec | None:
    """What installing the project in a folder installs, with the pin's extras: itself and what it requires."""
    file = next((folder / name for name in PROJECT_FILES if (folder / name).is_file()), None)
    if file is None:
        return None
    if any(includes.is_open(folder / name) for name in PROJECT_FILES):
        return Spec(pins=[replace(pin, is_followed=True)])
    try:
        project = includes.read(file, pin.location)
    except UsageError as error:
        return Spec(pins=[pin], unread=[(pin.location, str(error))])
    itself = replace(pin, name=project.name or pin.name, is_followed=True)
    needs = [] if pin.no_deps else with_groups(project, frozenset(pin.extras))
    needs = [replace(need, marker=all_of(pin.marker, need.marker), group=pin.group) for need in needs]
    return Spec(pins=[itself, *needs], unread=project.unread, python=project.python)


def with_groups(project: Spec, groups: frozenset[str]) -> list[Pin]:
    """The pins of an install with these extras or groups, which may name the project's other extras in turn."""
    by_group: dict[str | None, list[Pin]] = {}
    for pin in project.pins:
        by_group.setdefault(pin.group, []).append(pin)
    chosen, pending = [], [*sorted(groups), None]
    while pending:
        for pin in by_group.pop(pending.pop(), []):
            if pin.name == project.name and not pin.conda:
                pending += sorted(pin.extras)
            else:
                chosen.append(replace(pin, group=None))
    return chosen
