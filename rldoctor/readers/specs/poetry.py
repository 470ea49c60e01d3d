"""Poetry's tables in pyproject.toml. Its own library reads its constraints."""

from dataclasses import replace

from poetry.core.constraints.version import VersionUnion, parse_constraint
from poetry.core.packages.utils.utils import create_nested_marker
from poetry.core.version.markers import parse_marker

from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.readers.specs.model import Pin, Spec, all_of, any_of, from_index, pin_of
from rldoctor.readers.specs.tables import Table, as_entry, as_list, bracketed_extras, located_pin
from rldoctor.readers.specs.toml_lines import Lines


def specifier_of(constraint: str) -> str:
    """Puts a constraint into pip's language. That has no "or", so alternatives become the range that spans them."""
    allowed = parse_constraint(constraint)
    if allowed.is_any():
        return ""
    written = str(allowed)
    if not isinstance(allowed, VersionUnion) or "||" not in written:
        return f"=={written}" if written[0].isdigit() else written
    first = allowed.ranges[0]
    last = allowed.ranges[-1]
    bounds = []
    if first.min:
        operator = ">=" if first.include_min else ">"
        bounds.append(f"{operator}{first.min}")
    if last.max:
        operator = "<=" if last.include_max else "<"
        bounds.append(f"{operator}{last.max}")
    return ",".join(bounds)


def python_marker(constraint: str) -> str:
    return create_nested_marker("python_version", parse_constraint(constraint))


def none_of(markers: list[str]) -> str | None:
    """Returns the marker that holds where none of these does, or None if there is no such place."""
    opposite = parse_marker(any_of(*markers)).invert()
    return None if opposite.is_empty() else str(opposite)


def add_tables(spec: Spec, poetry: Table, lines: Lines) -> None:
    urls = {source["name"]: source.get("url", "") for source in poetry.get("source", [])}
    for source in poetry.get("source", []):
        if "url" in source and _is_primary(source):
            spec.extra_index_urls.append(source["url"])
    extras_of = _extras_by_package(poetry)
    tables = _dependency_tables(poetry)
    standard = {pin.name for pin in spec.needed}
    for title, (group, table) in tables.items():
        for name, value in table.items():
            where = lines.of(name, f"tool.poetry.{title}")
            if name == "python":
                spec.python = spec.python or _python_specifier(value)
                continue
            for alternative in as_list(value):
                entry = as_entry(alternative)
                url = urls.get(entry.get("source"))
                pin = _pin(name, entry, where)
                if pin is None:
                    spec.unread.append((where, f"{name} = {alternative}"))
                elif pin.name in standard and group is None and not (pin.specifier or pin.url):
                    # Beside [project], such an entry only says where the package comes from.
                    _set_index(spec, pin.name, url)
                elif entry.get("optional"):
                    for extra in extras_of.get(pin.name, ["optional"]):
                        spec.pins.append(replace(from_index(pin, url), group=extra))
                else:
                    spec.pins.append(replace(from_index(pin, url), group=group))


def _is_primary(source: Table) -> bool:
    return source.get("priority", "primary") in ("primary", "default") and not source.get("secondary")


def _extras_by_package(poetry: Table) -> dict[str, list[str]]:
    extras_of: dict[str, list[str]] = {}
    for extra, names in poetry.get("extras", {}).items():
        for name in names:
            extras_of.setdefault(normalised(name), []).append(normalised(extra))
    return extras_of


def _dependency_tables(poetry: Table) -> dict[str, tuple[str | None, Table]]:
    """Returns the group and the contents of each table of dependencies, by its title under [tool.poetry]."""
    tables: dict[str, tuple[str | None, Table]] = {
        "dependencies": (None, poetry.get("dependencies", {})),
        "dev-dependencies": ("dev", poetry.get("dev-dependencies", {})),
    }
    for name, group in poetry.get("group", {}).items():
        tables[f"group.{name}.dependencies"] = (normalised(name), group.get("dependencies", {}))
    return tables


def _python_specifier(value: str | Table) -> str | None:
    constraint = value["version"] if isinstance(value, dict) else value
    return specifier_of(constraint) or None


def _set_index(spec: Spec, name: str, url: str | None) -> None:
    for position, pin in enumerate(spec.pins):
        if pin.name == name:
            spec.pins[position] = from_index(pin, url)


def _pin(name: str, entry: Table, where: Location) -> Pin | None:
    extras = bracketed_extras(entry)
    try:
        pin = located_pin(name, entry, where) or pin_of(name + extras + specifier_of(entry.get("version", "*")), where)
        python = python_marker(entry.get("python", "*"))
    except ValueError:
        return None
    if pin is None:
        return None
    platform = f'sys_platform == "{entry["platform"]}"' if "platform" in entry else ""
    return replace(pin, marker=all_of(entry.get("markers"), python, platform))
