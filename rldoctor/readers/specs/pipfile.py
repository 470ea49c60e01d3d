"""Pipenv's Pipfile, whose entries its lock file shares."""

from dataclasses import replace

from rldoctor.model.findings import Location
from rldoctor.model.markers import marker_environment
from rldoctor.readers.specs.model import Pin, Spec, all_of, from_index, pin_of
from rldoctor.readers.specs.tables import Table, located_pin, optional_string
from rldoctor.readers.specs.toml_lines import Lines

_NOT_PACKAGES = ("source", "requires", "scripts", "pipenv", "_meta")
_GROUPS = {"packages": None, "default": None, "dev-packages": "dev", "develop": "dev"}
_MARKER_KEYS = marker_environment("", "", "").keys()


def read(document: Table, lines: Lines) -> Spec:
    return read_sections(document, lines, document.get("source", []), document.get("requires", {}))


def read_sections(document: Table, lines: Lines, sources: list[Table], requires: Table) -> Spec:
    python = requires.get("python_full_version") or requires.get("python_version")
    spec = Spec(python=optional_string(python, "python_version"))
    urls = {
        source.get("name"): source["url"]
        for source in sources
        if "pypi.org" not in source["url"].replace("python.", "")
    }
    # Pipenv looks in the first source alone, unless a package names another.
    spec.index_url = urls.get(sources[0].get("name")) if sources else None
    for section, packages in document.items():
        for name, value in packages.items() if section not in _NOT_PACKAGES else ():
            entry, where = {"version": value} if isinstance(value, str) else value, lines.of(name, section)
            if pin := pin_from_entry(name, entry, where):
                spec.pins.append(
                    replace(from_index(pin, urls.get(entry.get("index", ""))), group=_GROUPS.get(section, section))
                )
            else:
                spec.unread.append((where, f"{name} = {value}"))
    spec.apply_indexes()
    return spec


def pin_from_entry(name: str, entry: Table, where: Location) -> Pin | None:
    """Reads an entry whose `version` is in pip's language, or is a star."""
    version = entry.get("version", "*").strip()
    specifier = "" if version == "*" else f"=={version}" if version[:1].isdigit() else version
    extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
    pin = located_pin(name, entry, where) or pin_of(name + extras + specifier, where)
    markers = [f"{key} {entry[key]}" for key in _MARKER_KEYS if key in entry]
    return pin and replace(pin, marker=all_of(entry.get("markers"), *markers))
