"""conda's environment.yml, and telling it from a compose file."""

from pathlib import Path

import yaml

from rldoctor.base.errors import UsageError
from rldoctor.readers.specs.conda import conda_spec, match_spec
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Spec
from rldoctor.readers.specs.requirements import RequirementLines
from rldoctor.readers.specs.steps import Installed
from rldoctor.readers.specs.yaml_nodes import items, location, mapping, parse_yaml, text


def read(source: str, path: Path, includes: Includes) -> Spec:
    top = mapping(parse_yaml(source, path))
    if "services" in top:
        from rldoctor.readers.specs.compose import read_services

        return read_services(top["services"], path, includes)
    if "environments" in top and "packages" in top:
        return _pixi_lock(top, path)
    if "dependencies" in top:
        return _environment(top, path, includes)
    raise UsageError(
        f"{path} has neither `dependencies`, as a conda environment does, nor `services`, as a compose file does"
    )


def _environment(top: dict[str, yaml.Node], path: Path, includes: Includes) -> Spec:
    dependencies = top["dependencies"]
    if isinstance(dependencies, yaml.MappingNode) or text(dependencies):
        raise UsageError(f"`dependencies` in {path} must be a list")
    pip = RequirementLines(includes)
    from_conda = []
    for node in items(dependencies):
        where = location(node, path)
        if "pip" in mapping(node):
            lines = mapping(node)["pip"]
            for line in items(lines) or [lines]:
                written = text(line) if isinstance(line, yaml.ScalarNode) else _describe(line)
                pip.add_line(written, location(line, path))
        elif found := match_spec(text(node), where):
            from_conda.append(found)
        else:
            pip.spec.unread.append((where, text(node) or _describe(node)))
    spec = conda_spec(from_conda)
    installed = Installed()
    # conda runs pip after its own install, so pip's pins replace conda's.
    installed.install(spec.pins)
    installed.install(pip.finish().pins)
    spec.pins = installed.pins
    spec.channels = [text(channel) for channel in items(top.get("channels"))]
    spec.take_options(pip.spec)
    spec.brings_python = True
    return spec


def _pixi_lock(top: dict[str, yaml.Node], path: Path) -> Spec:
    """Read the default environment for Linux on x86-64, or else for the first platform that is locked."""
    environment = mapping(_named_or_first(mapping(top["environments"]), "default"))
    platforms = mapping(environment.get("packages"))
    releases = {text(mapping(node).get("pypi")): mapping(node) for node in items(top["packages"])}
    from_conda = []
    from_pypi = Spec()
    for node in items(_named_or_first(platforms, "linux-64")):
        entry = mapping(node)
        where = location(node, path)
        release = releases.get(text(entry.get("pypi")), {})
        if found := match_spec(text(entry.get("conda")), where):
            from_conda.append(found)
        elif "://" in text(entry.get("pypi")):
            from_pypi.add(f"{text(release.get('name'))}=={text(release.get('version'))}", where)
    spec = conda_spec(from_conda)
    spec.pins += from_pypi.pins
    spec.unread = from_pypi.unread
    spec.complete = True
    return spec


def _named_or_first(nodes: dict[str, yaml.Node], name: str) -> yaml.Node | None:
    return nodes.get(name) or next(iter(nodes.values()), None)


def _describe(node: yaml.Node) -> str:
    return ", ".join(f"{key}: {text(value)}" for key, value in mapping(node).items()) or "a nested list"
