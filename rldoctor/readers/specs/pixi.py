"""pixi.toml, and the same tables under [tool.pixi]."""

from dataclasses import replace

from rldoctor.model.requirements import normalised
from rldoctor.readers.specs.conda import conda_spec, match_spec
from rldoctor.readers.specs.model import Spec, from_index
from rldoctor.readers.specs.pipfile import pin_from_entry
from rldoctor.readers.specs.tables import Table, as_entry, strings
from rldoctor.readers.specs.toml_lines import Lines

_TARGETS = {
    "linux": 'sys_platform == "linux"',
    "linux-64": 'sys_platform == "linux" and platform_machine == "x86_64"',
    "linux-aarch64": 'sys_platform == "linux" and platform_machine == "aarch64"',
    "osx": 'sys_platform == "darwin"',
    "osx-64": 'sys_platform == "darwin" and platform_machine == "x86_64"',
    "osx-arm64": 'sys_platform == "darwin" and platform_machine == "arm64"',
    "unix": 'os_name == "posix"',
    "win": 'sys_platform == "win32"',
    "win-64": 'sys_platform == "win32"',
}


def read(document: Table, lines: Lines) -> Spec:
    spec = Spec()
    add_tables(spec, document, lines, "")
    spec.apply_indexes(first_index_wins=True)
    return spec


def add_tables(spec: Spec, pixi: Table, lines: Lines, prefix: str) -> None:
    """Adds what pixi's tables ask for. A feature counts as a group, unless the default environment has it."""
    workspace = pixi.get("workspace") or pixi.get("project", {})
    for channel in workspace.get("channels", []):
        spec.channels.append(channel if isinstance(channel, str) else channel["channel"])
    default = pixi.get("environments", {}).get("default", [])
    always = default.get("features", []) if isinstance(default, dict) else default
    _add_feature(spec, pixi, lines, prefix, None)
    for name, feature in pixi.get("feature", {}).items():
        group = None if name in always else normalised(name)
        _add_feature(spec, feature, lines, f"{prefix}feature.{name}.", group)


def _add_feature(spec: Spec, feature: Table, lines: Lines, prefix: str, group: str | None) -> None:
    if group is None:
        options = feature.get("pypi-options", {})
        spec.index_url = options.get("index-url", spec.index_url)
        spec.extra_index_urls += strings(options.get("extra-index-urls", []), "extra-index-urls")
        spec.find_links += [link.get("url") or link["path"] for link in options.get("find-links", [])]
    _add_dependencies(spec, feature, lines, prefix, group, "")
    for platform, target in feature.get("target", {}).items():
        marker = _TARGETS.get(platform, 'sys_platform == "other"')
        _add_dependencies(spec, target, lines, f"{prefix}target.{platform}.", group, marker)


def _add_dependencies(spec: Spec, table: Table, lines: Lines, prefix: str, group: str | None, marker: str) -> None:
    from_conda = []
    for name, value in table.get("dependencies", {}).items():
        entry = as_entry(value)
        where = lines.of(name, f"{prefix}dependencies")
        written = f"{name} {entry.get('version', '*')} {entry.get('build', '')}".strip()
        found = match_spec(written, where)
        if found:
            from_conda.append(found)
        else:
            spec.unread.append((where, f"{name} = {value}"))
    added = conda_spec(from_conda)
    if added.python and group is None:
        spec.python = added.python
        spec.brings_python = True
    for name, value in table.get("pypi-dependencies", {}).items():
        entry = as_entry(value)
        where = lines.of(name, f"{prefix}pypi-dependencies")
        pin = pin_from_entry(name, entry, where)
        if pin:
            added.pins.append(from_index(pin, entry.get("index")))
        else:
            spec.unread.append((where, f"{name} = {value}"))
    spec.pins += [replace(pin, group=group, marker=marker or pin.marker) for pin in added.pins]
