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
    spec, services = Spec(), mapping(node)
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
    """A variable counts as its default, since the shell that will run compose is not known."""
    return expanded(text(node), {})


def _contents(service: dict[str, yaml.Node], path: Path, includes: Includes) -> Spec:
    if "build" not in service:
        return from_image(_value(service["image"]), location(service["image"], path)) if "image" in service else Spec()
    build, where = mapping(service["build"]), location(service["build"], path)
    context = path.parent / (_value(service["build"]) or _value(build.get("context")) or ".")
    arguments = {name: _value(value) for name, value in mapping(build.get("args")).items() if text(value)}
    arguments |= dict(_value(each).split("=", 1) for each in items(build.get("args")) if "=" in _value(each))
    options = BuildOptions(context, arguments, _value(build.get("target")) or None)
    if inline := build.get("dockerfile_inline"):
        return read_build("\n" * location(inline, path).line + text(inline), path, includes, options)
    file = context / (_value(build.get("dockerfile")) or "Dockerfile")
    if not file.is_file():
        return Spec(unread=[(where, str(file))])
    with includes.opened(file, where) as source:
        return read_build(source, file, includes, options)


def _has_gpu(service: dict[str, yaml.Node]) -> bool:
    reservations = mapping(mapping(mapping(service.get("deploy")).get("resources")).get("reservations"))
    devices = map(mapping, items(reservations.get("devices")))
    return (
        any("gpu" in map(text, items(device.get("capabilities"))) for device in devices)
        or "gpus" in service
        or _value(service.get("runtime")) == "nvidia"
        or any("nvidia" in text(each) for each in items(service.get("devices")))
    )


def _shared_memory(service: dict[str, yaml.Node]) -> float:
    """The size in bytes. It is infinite where it is the host's, or is set in a way that can't be read."""
    if size := re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmg]?)i?b?", _value(service.get("shm_size")).lower()):
        return float(size[1]) * {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[size[2]]
    mounted = any(
        "/dev/shm" in (text(each) or text(mapping(each).get("target"))) for each in items(service.get("volumes"))
    )
    if mounted or text(service.get("ipc")) == "host" or "shm_size" in service:
        return float("inf")
    return _DOCKERS_SHARED_MEMORY
