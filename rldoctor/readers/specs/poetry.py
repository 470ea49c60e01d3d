"""Poetry's tables in pyproject.toml. Its own library reads its constraints."""

from dataclasses import replace

from poetry.core.constraints.version import VersionUnion, parse_constraint
from poetry.core.packages.utils.utils import create_nested_marker
from poetry.core.version.markers import parse_marker

from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.readers.specs.model import Pin, Spec, all_of, any_of, from_index, pin_of
from rldoctor.readers.specs.tables import Table, located_pin
from rldoctor.readers.specs.toml_lines import Lines


def specifier_of(constraint: str) -> str:
    """Puts a constraint into pip's language. That has no "or", so alternatives become the range that spans them."""
    allowed = parse_constraint(constraint)
    if allowed.is_any():
        return ""
    if not isinstance(allowed, VersionUnion) or "||" not in str(allowed):
        return f"=={allowed}" if str(allowed)[0].isdigit() else str(allowed)
    first, last = allowed.ranges[0], allowed.ranges[-1]
    lower = f"{'>=' if first.include_min else '>'}{first.min}" if first.min else ""
    upper = f"{'<=' if last.include_max else '<'}{last.max}" if last.max else ""
    return ",".join(filter(None, [lower, upper]))


def python_marker(constraint: str) -> str:
    return create_nested_marker("python_version", parse_constraint(constraint))


def none_of(markers: list[str]) -> str | None:
    """The marker that holds where none of these does, or None if there is no such place."""
    opposite = parse_marker(any_of(*markers)).invert()
    return None if opposite.is_empty() else str(opposite)


def add_tables(spec: Spec, poetry: Table, lines: Lines) -> None:
    urls = {source["name"]: source.get("url", "") for source in poetry.get("source", [])}
    for source in poetry.get("source", []):
        if (
            "url" in source
            and source.get("priority", "primary") in ("primary", "default")
            and not source.get("secondary")
        ):
            spec.extra_index_urls.append(source["url"])
    extras_of: dict[str, list[str]] = {}
    for extra, names in poetry.get("extras", {}).items():
        for name in names:
            extras_of.setdefault(normalised(name), []).append(normalised(extra))
    tables = {
        "dependencies": (None, poetry.get("dependencies", {})),
        "dev-dependencies": ("dev", poetry.get("dev-dependencies", {})),
    }
    for name, group in poetry.get("group", {}).items():
        tables[f"group.{name}.dependencies"] = (normalised(name), group.get("dependencies", {}))
    standard = {pin.name for pin in spec.needed}
    for title, (group_name, table) in tables.items():
        for name, value in table.items():
            where = lines.of(name, f"tool.poetry.{title}")
            if name == "python":
                spec.python = (
                    spec.python or specifier_of(value["version"] if isinstance(value, dict) else value) or None
                )
                continue
            for each in value if isinstance(value, list) else [value]:
                entry = {"version": each} if isinstance(each, str) else each
                url = urls.get(entry.get("source"))
                if (pin := _pin(name, entry, where)) is None:
                    spec.unread.append((where, f"{name} = {each}"))
                elif pin.name in standard and group_name is None and not (pin.specifier or pin.url):
                    # Beside [project], such an entry only says where the package comes from.
                    spec.pins = [from_index(old, url) if old.name == pin.name else old for old in spec.pins]
                else:
                    groups = extras_of.get(pin.name, ["optional"]) if entry.get("optional") else [group_name]
                    spec.pins += [replace(from_index(pin, url), group=group) for group in groups]


def _pin(name: str, entry: Table, where: Location) -> Pin | None:
    extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
    try:
        pin = located_pin(name, entry, where) or pin_of(name + extras + specifier_of(entry.get("version", "*")), where)
        python = python_marker(entry.get("python", "*"))
    except ValueError:
        return None
    platform = f'sys_platform == "{entry["platform"]}"' if "platform" in entry else ""
    return pin and replace(pin, marker=all_of(entry.get("markers"), python, platform))
