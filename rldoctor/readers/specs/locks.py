"""pylock.toml, poetry.lock and pdm.lock, which give each package its own marker and groups."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.readers.specs.model import Pin, Spec, all_of, any_of, from_index, pin_of
from rldoctor.readers.specs.tables import Table, as_list, located_pin, optional_string
from rldoctor.readers.specs.toml_lines import Lines

_IN_GROUP = re.compile(r"""["']([\w.-]+)["'] in (?:extras|dependency_groups)|extra == ["']([\w.-]+)["']""")
_ALWAYS = 'os_name != ""'
_NEVER = 'os_name == ""'
_MOST_GROUPS = 50


def locked_pin(package: Table, where: Location, *, index: str | None, located: Table) -> Pin | None:
    """Returns the pin for a lock file's package. `located` says where the package is, if it is not on an index."""
    name = package["name"]
    version = package.get("version")
    pin = pin_of(f"{name}=={version}" if version else name, where)
    if pin is None:
        return None
    source = located_pin(name, located, where)
    if source:
        return replace(source, specifier=pin.specifier)
    if re.search(r"//pypi\.org/", index or ""):
        return pin
    return from_index(pin, index)


def read_pylock(document: Table, lines: Lines) -> Spec:
    spec = Spec(python=optional_string(document.get("requires-python"), "requires-python"), complete=True)
    for position, package in enumerate(document.get("packages", [])):
        where = lines.of_entry("packages", position)
        vcs = package.get("vcs", {})
        if "url" in vcs:
            located = {"git": vcs["url"], "rev": vcs["commit-id"]}
        else:
            located = vcs or package.get("directory") or package.get("archive", {})
        pin = locked_pin(package, where, index=package.get("index"), located=located)
        if pin is None:
            spec.unread.append((where, package["name"]))
        else:
            spec.pins += _by_group(pin, package.get("marker", ""), document.get("default-groups", []))
    return spec


def _by_group(pin: Pin, marker: str, default_groups: list[str]) -> list[Pin]:
    """Returns a pin for each answer, where a marker asks which groups were chosen.

    The marker of each pin asks only about the machine.
    """
    groups = list(dict.fromkeys(test[1] or test[2] for test in _IN_GROUP.finditer(marker)))
    if not groups or set(groups) & set(default_groups):
        return [replace(pin, marker=_when_chosen(marker, default_groups))]
    pins = []
    for group in groups[:_MOST_GROUPS]:
        pins.append(replace(pin, marker=_when_chosen(marker, [group]), group=normalised(group)))
    return pins


def _when_chosen(marker: str, chosen: list[str]) -> str:
    """Returns the marker with each test for a group replaced by one that always holds, or that never does."""

    def answer(test: re.Match[str]) -> str:
        group = test[1] or test[2]
        return _ALWAYS if group in chosen else _NEVER

    return _IN_GROUP.sub(answer, marker)


def read_poetry_lock(document: Table, lines: Lines) -> Spec:
    from rldoctor.readers.specs.poetry import python_marker, specifier_of

    metadata = document.get("metadata", {})
    packages = document["package"]
    spec = Spec(python=specifier_of(metadata.get("python-versions", "*")) or None, complete=True)
    asked_with = _markers_of_dependents(packages)
    times_locked = Counter(package["name"] for package in packages)
    for position, package in enumerate(packages):
        where = lines.of_entry("package", position)
        source = package.get("source", {})
        located = _located_by_poetry(source)
        pin = locked_pin(package, where, index=source.get("url"), located=located)
        if pin is None:
            spec.unread.append((where, package["name"]))
            continue
        for group in package.get("groups") or [package.get("category", "main")]:
            markers = package.get("markers") or package.get("marker", "")
            marker = markers.get(group, "") if isinstance(markers, dict) else markers
            if "groups" not in package and not marker:  # before Poetry 2, only those who ask for it say when
                marker = any_of(*asked_with[pin.name])
                if times_locked[package["name"]] > 1:
                    marker = all_of(marker, python_marker(package.get("python-versions", "*")))
            if group not in ("main", "default"):
                spec.pins.append(replace(pin, marker=marker, group=normalised(group)))
            elif package.get("optional") and not _IN_GROUP.search(marker):
                spec.pins.append(replace(pin, marker=marker, group="optional"))
            else:
                spec.pins += _by_group(pin, marker, [])
    return spec


def _located_by_poetry(source: Table) -> Table:
    """Says where a package is, in the keys that `located_pin` reads. It is empty for a package on an index."""
    kind = source.get("type")
    if kind in (None, "legacy"):
        return {}
    key = "git" if kind == "git" else "url"
    return {key: source["url"], "rev": source.get("resolved_reference", "HEAD")}


def _markers_of_dependents(packages: list[Table]) -> dict[str, dict[str, None]]:
    """Returns, for each name, the distinct markers under which other packages ask for it."""
    markers: dict[str, dict[str, None]] = defaultdict(dict)
    for package in packages:
        needs = package.get("dependencies", {})
        if not isinstance(needs, dict):
            continue
        for name, value in needs.items():
            for entry in as_list(value):
                marker = entry.get("markers", "") if isinstance(entry, dict) else ""
                markers[normalised(name)][_IN_GROUP.sub(_ALWAYS, marker)] = None
    return markers
