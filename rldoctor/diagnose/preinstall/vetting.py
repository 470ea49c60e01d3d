"""`check --file`: judging pins with the rules that judge an installed environment."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from rldoctor.base.text.secrets import without_secrets
from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.diagnosis import Criteria, describe_gpus, judge, summary
from rldoctor.diagnose.preinstall import availability
from rldoctor.diagnose.preinstall.forecast import Forecast, applicable
from rldoctor.diagnose.preinstall.images import vet_image, vet_service
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.preinstall.own_index import resolve_safely
from rldoctor.diagnose.preinstall.prediction import predict
from rldoctor.diagnose.preinstall.pythons import python_for, refused_python
from rldoctor.diagnose.preinstall.resolution import Resolution, SpecResolver
from rldoctor.diagnose.preinstall.unbuildable import built_before_torch, unbuildable
from rldoctor.model.findings import SEVERITIES, Finding, Location, advice
from rldoctor.model.report import Report
from rldoctor.readers.specs.model import Image, Spec
from rldoctor.readers.specs.reading import read_spec

_MOST_UNREAD_SHOWN = 20
# How far to look: at the tables alone, at the user's index too, or at the file's own indexes and with builds as well.
Depth = Literal["tables", "index", "builds"]


def vet_files(
    paths: list[Path],
    machine: Machine,
    criteria: Criteria,
    *,
    depth: Depth = "tables",
    say: Callable[[str], None] = lambda text: None,
) -> Report:
    vetting = _Vetting(machine, criteria, depth, say)
    specs = {path: read_spec(path) for path in paths}
    found: list[Finding] = []
    for path, spec in specs.items():
        found.extend(vetting.of_file(spec, Location(str(path), 1)))
    kept = []
    for finding in dict.fromkeys(found):
        is_selected = not criteria.select or finding.id in criteria.select
        if is_selected and finding.id not in criteria.ignore:
            kept.append(finding)
    kept.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    closing = "Nothing was judged." if all(map(_is_empty, specs.values())) else summary(kept)
    return Report(kept, [listed(map(str, paths)), f"for {describe_gpus(machine.driver)}"], closing=closing)


def vet_forecast(predicted: Forecast, criteria: Criteria, spec: Spec | None = None) -> list[Finding]:
    """Judge a forecast, and give each finding its line.

    A finding's cure keeps its commands, but is no longer one that `fix` could apply.
    """
    findings = [
        *unbuildable(predicted),
        *availability.unavailable(predicted, spec or Spec()),
        *judge(predicted.snapshot, replace(criteria, select=())).findings,
    ]
    placed = []
    for finding in findings:
        fix = finding.fix
        if fix:
            fix = replace(fix, remedies=())
        location = finding.location or predicted.location(finding.packages)
        placed.append(replace(finding, fix=fix, location=location))
    return placed


def _is_empty(spec: Spec) -> bool:
    return not (spec.needed or spec.image or spec.services)


@dataclass(frozen=True)
class _Vetting:
    machine: Machine
    criteria: Criteria
    depth: Depth
    say: Callable[[str], None]

    def of_file(self, spec: Spec, start: Location) -> Iterator[Finding]:
        if _is_empty(spec):
            yield _nothing_read(spec, start)
        yield from self._of_spec(spec, self.machine, start)
        for service in spec.services:
            linux = replace(self.machine, platform="linux")
            yield from self._of_spec(service.spec, linux, service.location)
            yield from vet_service(service, predict(service.spec, linux, python_for(service.spec, linux)))

    def _of_spec(self, spec: Spec, machine: Machine, start: Location) -> Iterator[Finding]:
        if spec.image:
            machine = replace(machine, platform="linux")
        python = python_for(spec, machine)
        pins = applicable(spec.needed, machine.interpreter(python))
        yield from _not_read(spec)
        yield from refused_python(spec, machine, python, start)
        yield from availability.unreachable_sources(spec, pins)
        yield from availability.exported_elsewhere(pins, machine.platform)
        if not spec.complete:
            yield from availability.contradictions(pins)
        yield from built_before_torch(pins)
        # A base image, an extra or a line that was not read may bring what the rest lacks.
        is_all_there_is = not (spec.image or spec.unread) and len(spec.needed) == len(spec.pins)
        resolution = None
        if pins and self.depth == "index":
            resolution = resolve_safely(spec, machine, python, self.say)
        elif pins and self.depth == "builds":
            resolution = SpecResolver(machine, python, self.say).resolve(spec)
        resolved = resolution is not None and resolution.failure is None
        yield from availability.not_judged(pins, resolved=resolved)
        if resolution and resolved:
            spec = replace(spec, pins=resolution.pins, complete=True)
        predicted = predict(spec, machine, python)
        if spec.is_locked:  # the lock may hold other releases than today's resolve gives
            pinned = {pin.name for pin in pins if pin.version}
            for distribution in predicted.snapshot.distributions:
                distribution.assumed = distribution.name not in pinned
        foreseen = vet_forecast(predicted, self.criteria, spec)
        if resolution:
            yield from _about(resolution, foreseen)
        yield from foreseen
        if resolved and is_all_there_is:
            yield from availability.without_framework(pins, predicted)
        if spec.image and not (spec.needed or spec.unread):
            yield _only_an_image(spec.image)
        if spec.image:
            yield from vet_image(spec.image, set(spec.system_packages), predicted)


def _about(resolution: Resolution, foreseen: list[Finding]) -> Iterator[Finding]:
    if resolution.failure and not any(_tells_better(finding, resolution.failure) for finding in foreseen):
        yield resolution.failure
    if not resolution.from_source:
        return
    title = f"{counted(len(resolution.from_source), 'package')} will be built from source"
    cause = (
        f"There is no wheel of {listed(resolution.from_source)} for this Python and system. Installing runs their "
        "build code, which may need a compiler."
    )
    if resolution.unread:
        cause += f" Only that code can tell all the requirements of {listed(resolution.unread)}."
        yield Finding("unknown", title, cause, advice("--resolve runs it, and so settles this"), id="built-from-source")
    else:
        yield Finding("info", title, cause, id="built-from-source")


def _tells_better(foreseen: Finding, failure: Finding) -> bool:
    """Tell whether a resolve failed as the tables said it would. Their finding has the better cure and stands alone."""
    if failure.id == "unresolvable":
        return foreseen.id == "no-wheel" and foreseen.location == failure.location
    return (foreseen.id, foreseen.packages) == (failure.id, failure.packages)


def _nothing_read(spec: Spec, start: Location) -> Finding:
    if spec.unread:
        cause = f"None of the requirements in {start.file} could be understood, so it has not passed."
        fix = advice("check the output of `pip freeze`, or a lock file, in its place")
        return Finding("error", "Nothing could be read", cause, fix, id="nothing-read", location=start)
    if spec.pins:
        cause = f"{start.file} asks for no packages, apart from its extras and groups."
    else:
        cause = f"{start.file} asks for no packages."
    return Finding("unknown", "There is nothing to judge", cause, id="nothing-read", location=start)


def _only_an_image(image: Image) -> Finding:
    cause = f"No Python package is installed on top of {image.name}, and what that image holds was not examined."
    return Finding("unknown", "There are no packages to judge", cause, id="nothing-read", location=image.location)


def _not_read(spec: Spec) -> Iterator[Finding]:
    for where, text in spec.unread[:_MOST_UNREAD_SHOWN]:
        excerpt = without_secrets(text[:1000])[:120]
        if where in spec.refused:
            cause = f"This is no requirement, so pip and uv refuse the whole file: {excerpt}"
            fix = advice("write == for an exact version" if re.search(r"\w=\d", text) else "correct the line")
            yield Finding("error", "The file cannot be installed", cause, fix, id="line-not-read", location=where)
        else:
            cause = f"This could not be read or found: {excerpt}"
            yield Finding("unknown", "A line was not judged", cause, id="line-not-read", location=where)
    if rest := spec.unread[_MOST_UNREAD_SHOWN:]:
        title = f"{counted(len(rest), 'more line')} could not be judged"
        yield Finding("unknown", title, "This is the first of them.", id="line-not-read", location=rest[0][0])
