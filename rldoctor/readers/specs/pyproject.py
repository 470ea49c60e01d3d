"""pyproject.toml: the standard tables, and those of setuptools, Hatch, uv, Poetry and pixi."""

from dataclasses import replace
from pathlib import Path

from rldoctor.model.requirements import normalised
from rldoctor.readers.specs import pixi, requirements
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Pin, Spec, all_of, from_index, pin_of
from rldoctor.readers.specs.tables import Table, located_pin, optional_string, strings
from rldoctor.readers.specs.toml_lines import Lines


def read(document: Table, lines: Lines, path: Path, includes: Includes) -> Spec:
    project, tool = document.get("project", {}), document.get("tool", {})
    name = project.get("name") or tool.get("poetry", {}).get("name")
    spec = Spec(
        python=optional_string(project.get("requires-python"), "requires-python"), name=name and normalised(name)
    )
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
    """A dependency group's requirements, with those of the groups that it includes."""
    found, pending, seen = [], [name], {name}
    while pending:
        for entry in groups.get(pending.pop(), []):
            if isinstance(entry, str):
                found.append(entry)
            elif entry["include-group"] not in seen:
                seen.add(entry["include-group"])
                pending.append(entry["include-group"])
    return found


def _add_dynamic(spec: Spec, document: Table, lines: Lines, path: Path, includes: Includes) -> None:
    """The requirements are in files that the build backend's table names, or else in setuptools' own files."""
    tool = document.get("tool", {})
    setuptools = tool.get("setuptools", {}).get("dynamic", {})
    hatch = tool.get("hatch", {}).get("metadata", {}).get("hooks", {}).get("requirements_txt", {})
    files = {None: setuptools.get("dependencies", {}).get("file") or hatch.get("files") or hatch.get("filename")}
    files |= {extra: entry["file"] for extra, entry in setuptools.get("optional-dependencies", {}).items()}
    files |= hatch.get("optional-dependencies", {})
    for extra, names in files.items():
        for name in [names] if isinstance(names, str) else names or []:
            if (path.parent / name).is_file():
                listed = includes.read(path.parent / name, lines.of(name), requirements.read_included)
                spec.pins += [replace(pin, group=extra and normalised(extra)) for pin in listed.pins]
                spec.take_options(listed)
            else:
                spec.unread.append((lines.of(name), name))
    if files[None] or "dependencies" in document.get("project", {}):
        return
    script = next((file for name in ("setup.py", "setup.cfg") if (file := path.parent / name).is_file()), None)
    if script and not includes.is_open(script):
        declared = includes.read(script, lines.of("dynamic"))
        spec.pins += declared.pins
        spec.python, spec.name = spec.python or declared.python, spec.name or declared.name
        spec.take_options(declared)
    elif "dependencies" in document.get("project", {}).get("dynamic", []):
        spec.unread.append((lines.of("dynamic", "project"), "the dependencies, which the build works out"))


def _apply_uv(spec: Spec, uv: Table, lines: Lines) -> None:
    def pins_under(key: str) -> list[Pin]:
        return [pin for line in strings(uv.get(key, []), key) if (pin := pin_of(line, lines.of(line, "tool.uv")))]

    spec.pins += [replace(pin, group="dev") for pin in pins_under("dev-dependencies")]
    spec.pins += [replace(pin, constraint=True) for pin in pins_under("constraint-dependencies")]
    spec.overrides += pins_under("override-dependencies")
    spec.index_url = optional_string(uv.get("index-url"), "index-url") or spec.index_url
    spec.extra_index_urls += strings(uv.get("extra-index-url", []), "extra-index-url")
    spec.find_links += strings(uv.get("find-links", []), "find-links")
    for index in uv.get("index", []):
        if index.get("default"):
            spec.index_url = index["url"]
        elif not index.get("explicit"):
            (spec.find_links if index.get("format") == "flat" else spec.extra_index_urls).append(index["url"])
    urls = {index.get("name"): index["url"] for index in uv.get("index", [])}
    sources = {normalised(name): source for name, source in uv.get("sources", {}).items()}
    spec.pins = [each for pin in spec.pins for each in _sourced(pin, sources.get(pin.name, []), urls)]
    arranged = {*map(normalised, [*uv.get("no-build-isolation-package", []), *uv.get("extra-build-dependencies", {})])}
    for position, pin in enumerate(spec.pins):
        if pin.name in arranged or uv.get("no-build-isolation"):
            spec.pins[position] = replace(pin, has_build_settings=True)
    spec.apply_indexes(first_index_wins=True)


def _sourced(pin: Pin, sources: Table | list[Table], urls: dict[str, str]) -> list[Pin]:
    """One pin for each source that applies to it, and one for PyPI where no source's marker holds."""
    pins, markers = [], []
    for source in sources if isinstance(sources, list) else [sources]:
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
