"""Resolving a file with the user's own index alone, and without running any package's code.

A file may come from anyone, so the addresses in it are not contacted. PyPI's build of torch stands in for the others,
which differ only in NVIDIA's wheels.
"""

from collections.abc import Callable
from dataclasses import replace

from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.preinstall.prediction import predict
from rldoctor.diagnose.preinstall.resolution import Resolution, SpecResolver
from rldoctor.model.findings import Finding, advice
from rldoctor.model.requirements import is_cuda_part, public
from rldoctor.readers.specs.model import Pin, Spec, index_variant


def resolve_safely(spec: Spec, machine: Machine, python: str, say: Callable[[str], None]) -> Resolution:
    builds = _chosen_builds(spec, machine, python)
    resolution = SpecResolver(machine, python, say, may_build=False).resolve(_without_sources(spec, builds))
    failure = resolution.failure
    if failure and failure.id == "index-unreachable":
        cause = f"Only the tables were used. {failure.cause}"
        return Resolution(failure=replace(failure, severity="warning", cause=cause))
    if failure and _names_other_sources(spec, builds):
        cause = f"It names indexes of its own, which were not asked, and yours alone does not do. {failure.cause}"
        title = "The file could not be resolved"
        fix = advice("--resolve asks the file's indexes too")
        return Resolution(
            failure=Finding("unknown", title, cause, fix, id="release-unknown", location=failure.location)
        )
    return replace(resolution, pins=_with_chosen_builds(resolution.pins, spec, builds))


def _without_sources(spec: Spec, builds: dict[str, Pin]) -> Spec:
    """Return the file without its indexes, and with PyPI's release in place of each chosen build."""
    pins = []
    for pin in spec.pins:
        if pin.conda:
            pins.append(pin)
        else:
            specifier = public(builds.get(pin.name, pin).specifier)
            pins.append(replace(pin, specifier=specifier, index=None, variant=None))
    return replace(spec, pins=pins, index_url=None, extra_index_urls=[], find_links=[])


def _with_chosen_builds(resolved: list[Pin], spec: Spec, builds: dict[str, Pin]) -> list[Pin]:
    """Put the chosen builds back. If torch is one, drop the parts of CUDA that the file does not name itself."""
    named = {pin.name for pin in spec.pins}
    pins = []
    for pin in resolved:
        if pin.name in builds:
            build = builds[pin.name]
            _, plus, label = build.specifier.partition("+")
            pins.append(replace(pin, specifier=pin.specifier + plus + label, variant=build.variant))
        elif "torch" not in builds or not is_cuda_part(pin.name) or pin.name in named:
            pins.append(pin)
    return pins


def _chosen_builds(spec: Spec, machine: Machine, python: str) -> dict[str, Pin]:
    """Give the pins whose build an index or a label decides. Such an index may stop at an older torch."""
    builds = {pin.name: pin for pin in spec.needed if not pin.conda and (pin.variant or "+" in pin.specifier)}
    torch = builds.get("torch")
    if torch and not torch.version:
        predicted = predict(spec, machine, python)
        version = predicted.snapshot.versions.get("torch")
        if version and "torch" in predicted.pins:
            builds["torch"] = replace(torch, specifier=f"=={version}", variant=predicted.pins["torch"].variant)
    return builds


def _names_other_sources(spec: Spec, builds: dict[str, Pin]) -> bool:
    addresses = [spec.index_url, *spec.extra_index_urls, *spec.find_links, *(pin.index for pin in spec.pins)]
    others = [url for url in addresses if url and "//pypi.org/" not in url]
    return bool(builds and others) or not all(map(index_variant, others))
