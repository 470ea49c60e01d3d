"""What the readers of TOML and JSON share."""

from dataclasses import replace
from typing import Any

from rldoctor.model.findings import Location
from rldoctor.model.requirements import in_brackets, normalised
from rldoctor.readers.specs.model import Pin
from rldoctor.readers.specs.sources import source_pin

Table = dict[str, Any]  # as parsed: the file decides what is in it


def strings(value: object, name: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(member, str) for member in value):
        raise TypeError(f"{name} is not a list of strings")
    return value


def optional_string(value: object, name: str) -> str | None:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{name} is not a string")
    return value


def as_list(value: Any) -> list[Any]:
    """Returns a list, for a key that may hold either one value or a list of them."""
    return value if isinstance(value, list) else [value]


def as_entry(value: str | Table) -> Table:
    """Returns a dependency's table. A bare string is short for a table that has only a `version`."""
    return {"version": value} if isinstance(value, str) else value


def bracketed_extras(entry: Table) -> str:
    """Returns an entry's extras as a requirement writes them, such as `[atari,box2d]`, or "" if it has none."""
    return in_brackets(entry.get("extras") or ())


def located_pin(name: str, entry: Table, where: Location) -> Pin | None:
    """Reads an entry with a `git`, `url`, `file` or `path` key, as uv, Poetry, Pipenv and pixi all write them."""
    if "git" in entry:
        address = _git_address(entry)
    else:
        address = entry.get("url") or entry.get("file") or entry.get("path", "")
    if not address:
        return None
    extras = bracketed_extras(entry)
    editable = entry.get("editable") is True or entry.get("develop") is True
    if "://" in address:
        return source_pin(f"{name}{extras} @ {address}", where, editable=editable)
    path = address if address.startswith((".", "/")) else f"./{address}"
    pin = source_pin(path + extras, where, editable=editable)
    if pin is None:
        return None
    return replace(pin, name=normalised(name))


def _git_address(entry: Table) -> str:
    revision = ""
    for key in ("rev", "ref", "tag", "branch"):
        if key in entry:
            revision = f"@{entry[key]}"
            break
    folder = f"#subdirectory={entry['subdirectory']}" if "subdirectory" in entry else ""
    return f"git+{entry['git'].removeprefix('git+')}{revision}{folder}"
