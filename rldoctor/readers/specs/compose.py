"""The services of a compose file."""

import re
from pathlib import Path

import yaml

from rldoctor.model.findings import Location
from rldoctor.readers.specs.base_images import from_image
from rldoctor.readers.specs.dockerfile import BuildOptions, read_build
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Service, Spec
from rldoctor.readers.specs.shell_grammar import expanded
from rldoctor.readers.specs.yaml_nodes import items, location, mapping, text

_DOCKERS_SHARED_MEMORY = 64 << 20


def read_services(node: yaml.Node, path: Path, includes: Includes) -> Spec:
    spec = Spec()
    services = mapping(node)
    for name, service in services.items():
        fields = mapping(service)
        if extends := fields.get("extends"):
            base = services.get(text(extends) or text(mapping(extends).get("service")))
            if base is None or "file" in mapping(extends) or "extends" in mapping(base):
                spec.unread.append((location(extends, path), f"what the service {name} extends"))
                continue
            fields = mapping(base) | fields
        where = Location(str(path), service.start_mark.line)
        contents = _contents(fields, path, includes)
        spec.services.append(Service(name, where, contents, _has_gpu(fields), _shared_memory(fields)))
    return spec


def _value(node: yaml.Node | None) -> str:
    """Returns a node's text with each variable at its default, since the shell that will run compose is not known."""
    return expanded(text(node), {})


def _contents(service: dict[str, yaml.Node], path: Path, includes: Includes) -> Spec:
    if "build" not in service:
        if "image" not in service:
            return Spec()
        return from_image(_value(service["image"]), location(service["image"], path))
    build = mapping(service["build"])
    where = location(service["build"], path)
    context = path.parent / (_value(service["build"]) or _value(build.get("context")) or ".")
    options = BuildOptions(context, _build_arguments(build.get("args")), _value(build.get("target")) or None)
    if inline := build.get("dockerfile_inline"):
        padding = "\n" * location(inline, path).line  # so that its lines have their numbers in the compose file
        return read_build(padding + text(inline), path, includes, options)
    file = context / (_value(build.get("dockerfile")) or "Dockerfile")
    if not file.is_file():
        return Spec(unread=[(where, str(file))])
    with includes.opened(file, where) as source:
        return read_build(source, file, includes, options)


def _build_arguments(node: yaml.Node | None) -> dict[str, str]:
    """Reads `args`, which is either a mapping or a list of NAME=value."""
    arguments = {name: _value(value) for name, value in mapping(node).items() if text(value)}
    for assignment in items(node):
        name, has_value, value = _value(assignment).partition("=")
        if has_value:
            arguments[name] = value
    return arguments


def _has_gpu(service: dict[str, yaml.Node]) -> bool:
    resources = mapping(mapping(service.get("deploy")).get("resources"))
    reservations = mapping(resources.get("reservations"))
    for device in items(reservations.get("devices")):
        capabilities = items(mapping(device).get("capabilities"))
        if any(text(capability) == "gpu" for capability in capabilities):
            return True
    if "gpus" in service or _value(service.get("runtime")) == "nvidia":
        return True
    return any("nvidia" in text(device) for device in items(service.get("devices")))


def _mounts_shared_memory(service: dict[str, yaml.Node]) -> bool:
    for volume in items(service.get("volumes")):
        mount = text(volume) or text(mapping(volume).get("target"))
        if "/dev/shm" in mount:
            return True
    return False


def _shared_memory(service: dict[str, yaml.Node]) -> float:
    """Returns the size in bytes. It is infinite where it is the host's, or is set in a way that can't be read."""
    if size := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmg]?)i?b?", _value(service.get("shm_size")).lower()):
        return float(size[1]) * {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[size[2]]
    if _mounts_shared_memory(service) or text(service.get("ipc")) == "host" or "shm_size" in service:
        return float("inf")
    return _DOCKERS_SHARED_MEMORY
