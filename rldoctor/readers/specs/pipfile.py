"""Pipenv's Pipfile, whose entries its lock file shares."""

from dataclasses import replace

from rldoctor.model.findings import Location
from rldoctor.model.markers import marker_environment
from rldoctor.readers.specs.model import Pin, Spec, all_of, from_index, pin_of
from rldoctor.readers.specs.tables import Table, as_entry, bracketed_extras, located_pin, optional_string
from rldoctor.readers.specs.toml_lines import Lines

_NOT_PACKAGES = ("source", "requires", "scripts", "pipenv", "_meta")
_GROUPS = {"packages": None, "default": None, "dev-packages": "dev", "develop": "dev"}
_MARKER_KEYS = marker_environment("", "", "").keys()


def read(document: Table, lines: Lines) -> Spec:
    return read_sections(document, lines, document.get("source", []), document.get("requires", {}))


def read_sections(document: Table, lines: Lines, sources: list[Table], requires: Table) -> Spec:
    python = requires.get("python_full_version") or requires.get("python_version")
    spec = Spec(python=optional_string(python, "python_version"))
    urls = {}
    for source in sources:
        is_pypi = "pypi.org" in source["url"].replace("python.", "")  # its old address is pypi.python.org
        if not is_pypi:
            urls[source.get("name")] = source["url"]
    if sources:
        # Pipenv looks in the first source alone, unless a package names another.
        spec.index_url = urls.get(sources[0].get("name"))
    for section, packages in document.items():
        if section in _NOT_PACKAGES:
            continue
        for name, value in packages.items():
            entry = as_entry(value)
            where = lines.of(name, section)
            pin = pin_from_entry(name, entry, where)
            if pin:
                pin = from_index(pin, urls.get(entry.get("index", "")))
                spec.pins.append(replace(pin, group=_GROUPS.get(section, section)))
            else:
                spec.unread.append((where, f"{name} = {value}"))
    spec.apply_indexes()
    return spec


def pin_from_entry(name: str, entry: Table, where: Location) -> Pin | None:
    """Reads an entry whose `version` is in pip's language, or is a star."""
    version = entry.get("version", "*").strip()
    if version == "*":
        specifier = ""
    elif version[:1].isdigit():
        specifier = f"=={version}"
    else:
        specifier = version
    extras = bracketed_extras(entry)
    pin = located_pin(name, entry, where) or pin_of(name + extras + specifier, where)
    if pin is None:
        return None
    markers = [f"{key} {entry[key]}" for key in _MARKER_KEYS if key in entry]
    return replace(pin, marker=all_of(entry.get("markers"), *markers))
