"""Frameworks that take NVIDIA's wheels from one environment, where there is room for one release of each.

torch pins every such wheel exactly, and the others have lower bounds. Where those cannot both hold, no release of the
wheel is a cure, and one of the frameworks has to move.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.requirements import Requirement

from rldoctor.hardware import frameworks
from rldoctor.hardware.catalogue import jax_rows
from rldoctor.hardware.fit import fit
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.base import Way
from rldoctor.hardware.frameworks.jax import CHECKED_WHEELS, CUDA_PLUGIN
from rldoctor.model.conflicts import can_both_hold
from rldoctor.model.findings import Fix, Remedy, advice, repair
from rldoctor.model.requirements import allows, is_cuda_part, normalised, parsed
from rldoctor.model.snapshot import Build, Distribution
from rldoctor.registry.rules import Case


def in_agreement(fix: Fix, build: Build, case: Case) -> Fix:
    """Adapt a fix that gives `build` its NVIDIA wheels, if the pins of an installed torch are in its way."""
    torch = _torch(case)
    if not torch or torch is build:
        return fix
    pins = _pinned_wheels(torch, case)
    if not pins or not fix.automatic:
        return fix
    served = _as_repaired(build, fix.remedies[0])
    if not served.cudnn or cudnn.major(served.cuda) != cudnn.major(torch.cuda):
        return fix
    floor = Requirement(cudnn.wheel(served.cuda) + cudnn.accepted(served.cudnn))
    clashes = [_clash([floor, *_wheels_asked(remedy, case)], pins) for remedy in fix.remedies]
    possible = [remedy for remedy, clash in zip(fix.remedies, clashes, strict=True) if not clash]
    ways = _agreeing(served, torch, fix.remedies[-1], pins, case)
    if possible:
        if possible[0] is fix.remedies[0]:
            summary = fix.summary
        else:
            summary = f"install {', '.join(possible[0].require)}"
        # These are for a clash that only the index's metadata will show.
        fallbacks = [way.remedy for way in ways if not way.remedy.option]
        return repair(summary, *possible, *fallbacks)
    reason = f"{build} needs {clashes[-1]}, which {torch} rules out"
    if not ways:
        return advice(f"{reason}, and no releases of the two agree on this machine: give each its own environment")
    remedies = [way.remedy for way in ways]
    return repair(f"{ways[0].summary}: {reason}", *remedies)


def settle_wheel(wheel: str, case: Case) -> Fix | None:
    """Settle a conflict over that wheel, if another framework cannot take the release of it that torch pins."""
    torch = _torch(case)
    if not torch:
        return None
    for build in case.cuda_builds:
        if build is torch:
            continue
        clash = _clash(_needs_for_wheel(build, wheel, case), _pinned_wheels(torch, case))
        if clash:
            return in_agreement(repair(f"install {clash}", Remedy(require=(str(clash),))), build, case)
    return None


def _needs_for_wheel(build: Build, wheel: str, case: Case) -> list[Requirement]:
    """List what a build requires of that wheel, through jax's plugins or by the cuDNN that it was built with."""
    needs = []
    if build.framework == "jax":
        for name, package in case.packages.by_name.items():
            if CUDA_PLUGIN.fullmatch(name):
                needs += [need for need in demands(package, case) if normalised(need.name) == wheel]
    if build.cudnn and cudnn.comes_from_wheel(build) and wheel == cudnn.wheel(build.cuda):
        needs.append(Requirement(wheel + cudnn.accepted(build.cudnn)))
    return needs


def demands(user: Distribution, case: Case) -> Iterator[Requirement]:
    """Give the requirements that a distribution holds others to, with those that jax checks as it starts."""
    yield from case.packages.needs[user.name]
    if CUDA_PLUGIN.fullmatch(user.name) and case.gpus:
        for need in case.packages.declared(user, "with-cuda"):
            if CHECKED_WHEELS.match(need.name):
                yield need


def _torch(case: Case) -> Build | None:
    for build in case.cuda_builds:
        if build.framework == "torch":
            return build
    return None


def _pinned_wheels(torch: Build, case: Case) -> dict[str, str]:
    """Give the specifier of each NVIDIA wheel that torch pins, itself or through NVIDIA's metapackage."""
    own = case.packages.needs[torch.distribution]
    needs = list(own)
    for need in own:
        if need.extras:
            needs += case.packages.needs.get(normalised(need.name), [])
    pins = {normalised(need.name): str(need.specifier) for need in needs if is_cuda_part(normalised(need.name))}
    if case.described and torch.cudnn and cudnn.wheel(torch.cuda) in pins:
        pins[cudnn.wheel(torch.cuda)] = f"=={torch.cudnn}"
    return pins


def _as_repaired(build: Build, remedy: Remedy) -> Build:
    """Give the CUDA and cuDNN that a jax with no plugin yet will have once the remedy has brought one."""
    extras: set[str] = set()
    for text in remedy.require:
        need = parsed(text)
        if need and need.name == "jax":
            extras.update(need.extras)
    for row in jax_rows(build.version):
        if row.extra in extras:
            return replace(build, cuda=row.cuda, cudnn=row.cudnn)
    return build


def _wheels_asked(remedy: Remedy, case: Case) -> list[Requirement]:
    """List the remedy's requirements, each followed by those that its extras add."""
    asked = []
    for text in remedy.require:
        need = parsed(text)
        if not need:
            continue
        asked.append(need)
        holder = case.packages.find(need.name)
        if holder:
            for extra in need.extras:
                asked += case.packages.declared(holder, extra)
    return asked


def _clash(needs: Iterable[Requirement], pins: dict[str, str]) -> Requirement | None:
    """Return the first requirement that the pins rule out, without its extras and markers."""
    for need in needs:
        if not can_both_hold(str(need.specifier), pins.get(normalised(need.name), "")):
            return Requirement(f"{need.name}{need.specifier}")
    return None


def _agreeing(build: Build, torch: Build, supply: Remedy, pins: dict[str, str], case: Case) -> list[Way]:
    """Move a framework that no RL library trains with, if there is one, and else torch. A choice comes last."""
    cuda = torch.cuda or ""
    pinned = pins.get(cudnn.wheel(torch.cuda), "")
    torch_ways = _releases_for_cudnn(torch, case, cuda, cudnn.accepted(build.cudnn or ""))
    other_ways = _releases_for_cudnn(build, case, cuda, pinned) if pinned else []
    displaced = []
    for name, pin in pins.items():
        installed = case.packages.by_name.get(name)
        if installed and not allows(pin, installed.version):
            displaced.append(name + pin)
    moving_torch = [_along_with(way, supply.require, supply.delete) for way in torch_ways]
    moving_other = [_along_with(way, displaced, supply.delete) for way in other_ways]
    spare_torch = "torch" in case.packages.trainers and build.framework not in case.packages.trainers
    if spare_torch:
        ways = [*moving_other, *moving_torch]
    else:
        ways = [*moving_torch, *moving_other]
    return sorted(ways, key=lambda way: way.remedy.option is not None)


def _releases_for_cudnn(build: Build, case: Case, cuda: str, cudnn_range: str) -> list[Way]:
    fitting = [other for other in fit(build, case) if cudnn.major(other.cuda) == cudnn.major(cuda)]
    return frameworks.BY_NAME[build.framework].releases_for_cudnn(build, case, fitting, cudnn_range)


def _along_with(way: Way, require: Iterable[str], delete: tuple[str, ...]) -> Way:
    return Way(way.summary, replace(way.remedy, require=(*way.remedy.require, *require), delete=delete))
