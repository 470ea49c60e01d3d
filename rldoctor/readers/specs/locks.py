"""pylock.toml, poetry.lock and pdm.lock, which give each package its own marker and groups."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.readers.specs.model import Pin, Spec, all_of, any_of, from_index, pin_of
from rldoctor.readers.specs.tables import Table, located_pin, optional_string
from rldoctor.readers.specs.toml_lines import Lines

_IN_GROUP = re.compile(r"""["']([\w.-]+)["'] in (?:extras|dependency_groups)|extra == ["']([\w.-]+)["']""")
_ALWAYS, _NEVER = 'os_name != ""', 'os_name == ""'


def locked_pin(package: Table, where: Location, *, index: str | None, located: Table) -> Pin | None:
    """`located` says where the package is, if it is not on an index."""
    name, version = package["name"], package.get("version")
    pin = pin_of(f"{name}=={version}" if version else name, where)
    if pin and (source := located_pin(name, located, where)):
        return replace(source, specifier=pin.specifier)
    return pin and from_index(pin, None if re.search(r"//pypi\.org/", index or "") else index)


def read_pylock(document: Table, lines: Lines) -> Spec:
    spec = Spec(python=optional_string(document.get("requires-python"), "requires-python"), complete=True)
    for position, package in enumerate(document.get("packages", [])):
        where, vcs = lines.of_entry("packages", position), package.get("vcs", {})
        located = {"git": vcs["url"], "rev": vcs["commit-id"]} if "url" in vcs else vcs
        located = located or package.get("directory") or package.get("archive", {})
        pin = locked_pin(package, where, index=package.get("index"), located=located)
        if pin is None:
            spec.unread.append((where, package["name"]))
        else:
            spec.pins += _by_group(pin, package.get("marker", ""), document.get("default-groups", []))
    return spec


def _by_group(pin: Pin, marker: str, default_groups: list[str]) -> list[Pin]:
    """A marker may ask which groups were chosen. Each answer gives a pin whose marker asks only about the machine."""

    def when_chosen(chosen: list[str]) -> str:
        return _IN_GROUP.sub(lambda test: _ALWAYS if (test[1] or test[2]) in chosen else _NEVER, marker)

    groups = list(dict.fromkeys(test[1] or test[2] for test in _IN_GROUP.finditer(marker)))
    if not groups or set(groups) & set(default_groups):
        return [replace(pin, marker=when_chosen(default_groups))]
    return [replace(pin, marker=when_chosen([group]), group=normalised(group)) for group in groups[:50]]


def read_poetry_lock(document: Table, lines: Lines) -> Spec:
    from rldoctor.readers.specs.poetry import python_marker, specifier_of

    metadata, packages = document.get("metadata", {}), document["package"]
    spec = Spec(python=specifier_of(metadata.get("python-versions", "*")) or None, complete=True)
    asked_with, times_locked = _markers_of_dependents(packages), Counter(package["name"] for package in packages)
    for position, package in enumerate(packages):
        where, source = lines.of_entry("package", position), package.get("source", {})
        is_index = source.get("type") in (None, "legacy")
        key = "git" if source.get("type") == "git" else "url"
        located = {} if is_index else {key: source["url"], "rev": source.get("resolved_reference", "HEAD")}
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


def _markers_of_dependents(packages: list[Table]) -> dict[str, dict[str, None]]:
    """For each name, the distinct markers under which other packages ask for it."""
    markers: dict[str, dict[str, None]] = defaultdict(dict)
    for package in packages:
        needs = package.get("dependencies", {})
        for name, value in needs.items() if isinstance(needs, dict) else ():
            for entry in value if isinstance(value, list) else [value]:
                marker = entry.get("markers", "") if isinstance(entry, dict) else ""
                markers[normalised(name)][_IN_GROUP.sub(_ALWAYS, marker)] = None
    return markers
