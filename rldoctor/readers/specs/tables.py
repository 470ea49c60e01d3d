"""What the readers of TOML and JSON share."""

from dataclasses import replace
from typing import Any

from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.readers.specs.model import Pin
from rldoctor.readers.specs.sources import source_pin

Table = dict[str, Any]  # as parsed: the file decides what is in it


def strings(value: object, name: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise TypeError(f"{name} is not a list of strings")
    return value


def optional_string(value: object, name: str) -> str | None:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{name} is not a string")
    return value


def located_pin(name: str, entry: Table, where: Location) -> Pin | None:
    """The pin for an entry with a `git`, `url`, `file` or `path` key, as uv, Poetry, Pipenv and pixi all write them."""
    if "git" in entry:
        revision = next((f"@{entry[key]}" for key in ("rev", "ref", "tag", "branch") if key in entry), "")
        folder = f"#subdirectory={entry['subdirectory']}" if "subdirectory" in entry else ""
        address = f"git+{entry['git'].removeprefix('git+')}{revision}{folder}"
    else:
        address = entry.get("url") or entry.get("file") or entry.get("path", "")
    if not address:
        return None
    extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
    editable = entry.get("editable") is True or entry.get("develop") is True
    if "://" in address:
        return source_pin(f"{name}{extras} @ {address}", where, editable=editable)
    path = address if address.startswith((".", "/")) else f"./{address}"
    pin = source_pin(path + extras, where, editable=editable)
    return pin and replace(pin, name=normalised(name))
