"""pyproject.toml: the standard tables, and those of setuptools, Hatch, uv, Poetry and pixi."""

from dataclasses import replace
from pathlib import Path

from rldoctor.model.requirements import normalised
from rldoctor.readers.specs import pixi, requirements
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Pin, Spec, all_of, from_index, pin_of
from rldoctor.readers.specs.sources import first_file
from rldoctor.readers.specs.tables import Table, as_list, located_pin, optional_string, strings
from rldoctor.readers.specs.toml_lines import Lines


def read(document: Table, lines: Lines, path: Path, includes: Includes) -> Spec:
    project = document.get("project", {})
    tool = document.get("tool", {})
    name = project.get("name") or tool.get("poetry", {}).get("name")
    python = optional_string(project.get("requires-python"), "requires-python")
    spec = Spec(python=python, name=name and normalised(name))
    for line in strings(project.get("dependencies", []), "project.dependencies"):
        spec.add(line, lines.of(line, "project"))
    for extra, entries in project.get("optional-dependencies", {}).items():
        for line in strings(entries, f"the extra {extra}"):
            spec.add(line, lines.of(line, "project.optional-dependencies"), normalised(extra))
    groups = document.get("dependency-groups", {})
    for group in groups:
        members = _group(group, groups)
        includes.count(len(members), path)
        for line in members:
            spec.add(line, lines.of(line, "dependency-groups"), normalised(group))
    if "poetry" in tool:
        from rldoctor.readers.specs import poetry

        poetry.add_tables(spec, tool["poetry"], lines)
    elif "project" not in document or {"dependencies", "optional-dependencies"} & set(project.get("dynamic", [])):
        _add_dynamic(spec, document, lines, path, includes)
    if "pixi" in tool:
        pixi.add_tables(spec, tool["pixi"], lines, "tool.pixi.")
    spec.is_locked = any(path.with_name(name).is_file() for name in ("uv.lock", "poetry.lock", "pdm.lock"))
    _apply_uv(spec, tool.get("uv", {}), lines)
    return spec


def _group(name: str, groups: Table) -> list[str]:
    """Returns a dependency group's requirements, with those of the groups that it includes."""
    found = []
    pending = [name]
    seen = {name}
    while pending:
        for entry in groups.get(pending.pop(), []):
            if isinstance(entry, str):
                found.append(entry)
            elif entry["include-group"] not in seen:
                seen.add(entry["include-group"])
                pending.append(entry["include-group"])
    return found


def _add_dynamic(spec: Spec, document: Table, lines: Lines, path: Path, includes: Includes) -> None:
    """Adds the requirements from the files that the build backend's table names, or else from setuptools' own."""
    files = _dynamic_files(document.get("tool", {}))
    for extra, names in files.items():
        if isinstance(names, str):
            names = [names]
        for name in names or []:
            if (path.parent / name).is_file():
                listed = includes.read(path.parent / name, lines.of(name), requirements.read_included)
                spec.pins += [replace(pin, group=extra and normalised(extra)) for pin in listed.pins]
                spec.take_options(listed)
            else:
                spec.unread.append((lines.of(name), name))
    if files[None] or "dependencies" in document.get("project", {}):
        return
    script = first_file(path.parent, ("setup.py", "setup.cfg"))
    if script and not includes.is_open(script):
        declared = includes.read(script, lines.of("dynamic"))
        spec.pins += declared.pins
        spec.python = spec.python or declared.python
        spec.name = spec.name or declared.name
        spec.take_options(declared)
    elif "dependencies" in document.get("project", {}).get("dynamic", []):
        spec.unread.append((lines.of("dynamic", "project"), "the dependencies, which the build works out"))


def _dynamic_files(tool: Table) -> dict[str | None, str | list[str] | None]:
    """Returns the files that setuptools or Hatch reads for each extra, and under None for the project itself."""
    setuptools = tool.get("setuptools", {}).get("dynamic", {})
    hatch = tool.get("hatch", {}).get("metadata", {}).get("hooks", {}).get("requirements_txt", {})
    files: dict[str | None, str | list[str] | None] = {}
    files[None] = setuptools.get("dependencies", {}).get("file") or hatch.get("files") or hatch.get("filename")
    for extra, entry in setuptools.get("optional-dependencies", {}).items():
        files[extra] = entry["file"]
    files |= hatch.get("optional-dependencies", {})
    return files


def _apply_uv(spec: Spec, uv: Table, lines: Lines) -> None:
    spec.pins += [replace(pin, group="dev") for pin in _uv_pins(uv, "dev-dependencies", lines)]
    spec.pins += [replace(pin, constraint=True) for pin in _uv_pins(uv, "constraint-dependencies", lines)]
    spec.overrides += _uv_pins(uv, "override-dependencies", lines)
    _add_uv_indexes(spec, uv)
    _apply_uv_sources(spec, uv)
    _mark_uv_build_settings(spec, uv)
    spec.apply_indexes(first_index_wins=True)


def _uv_pins(uv: Table, key: str, lines: Lines) -> list[Pin]:
    pins = []
    for line in strings(uv.get(key, []), key):
        pin = pin_of(line, lines.of(line, "tool.uv"))
        if pin:
            pins.append(pin)
    return pins


def _add_uv_indexes(spec: Spec, uv: Table) -> None:
    spec.index_url = optional_string(uv.get("index-url"), "index-url") or spec.index_url
    spec.extra_index_urls += strings(uv.get("extra-index-url", []), "extra-index-url")
    spec.find_links += strings(uv.get("find-links", []), "find-links")
    for index in uv.get("index", []):
        if index.get("default"):
            spec.index_url = index["url"]
        elif index.get("explicit"):
            continue  # it serves only the packages whose source names it
        elif index.get("format") == "flat":
            spec.find_links.append(index["url"])
        else:
            spec.extra_index_urls.append(index["url"])


def _apply_uv_sources(spec: Spec, uv: Table) -> None:
    urls = {index.get("name"): index["url"] for index in uv.get("index", [])}
    sources = {normalised(name): source for name, source in uv.get("sources", {}).items()}
    pins = []
    for pin in spec.pins:
        pins += _sourced(pin, sources.get(pin.name, []), urls)
    spec.pins = pins


def _mark_uv_build_settings(spec: Spec, uv: Table) -> None:
    names = [*uv.get("no-build-isolation-package", []), *uv.get("extra-build-dependencies", {})]
    with_settings = {normalised(name) for name in names}
    for position, pin in enumerate(spec.pins):
        if pin.name in with_settings or uv.get("no-build-isolation"):
            spec.pins[position] = replace(pin, has_build_settings=True)


def _sourced(pin: Pin, sources: Table | list[Table], urls: dict[str, str]) -> list[Pin]:
    """Returns one pin for each source that applies to it, and one for PyPI where no source's marker holds."""
    pins = []
    markers = []
    for source in as_list(sources):
        only_for = source.get("extra") or source.get("group")
        if pin.conda or (only_for and normalised(only_for) != pin.group):
            continue
        located = located_pin(pin.name, {**source, "extras": sorted(pin.extras)}, pin.location)
        if located:
            placed = replace(located, group=pin.group)
        elif source.get("workspace"):
            placed = replace(pin, url=True)
        else:
            placed = from_index(pin, urls.get(source.get("index", "")))
        pins.append(replace(placed, marker=all_of(pin.marker, source.get("marker"))))
        markers.append(source.get("marker", ""))
    if not pins:
        return [pin]
    if all(markers):
        from rldoctor.readers.specs.poetry import none_of

        if elsewhere := none_of(markers):
            pins.append(replace(pin, marker=all_of(pin.marker, elsewhere)))
    return pins
