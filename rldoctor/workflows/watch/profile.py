"""Where a run's time went, from what its observers wrote down."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial.records import Place, Record, Records, Stack
from rldoctor.workflows.watch.samples import Sample, find_forks, share_of

SHARES = ("environment", "rendering", "acting", "learning", "compiling", "other")
_LIBRARY_FILE = re.compile(r"[/\\](lib[/\\]python\d\.\d+|Lib|\w+-packages)[/\\]|^<")
_WAITS_FOR_THE_GPU = re.compile(r"\.(item|cpu|numpy|tolist|synchronize|block_until_ready)\(|device_get\(")
_MOST_LINES = 8


class Line(NamedTuple):
    file: str
    line: int
    share: float

    @property
    def code(self) -> str:
        return "".join(peek(self.file).split("\n")[self.line - 1 : self.line]).strip()


@dataclass
class Profile:
    seconds: float
    shares: dict[str, float]
    lines: list[Line]
    steps: int | None = None
    updates: int | None = None
    device: str | None = None
    modules: set[str] = field(default_factory=set)
    stepping_processes: int = 0
    frames: int = 0
    has_window: bool = False
    compilations: int = 0
    compiled_to_the_end: bool = False
    torch_threads: int = 0  # of all the processes that learn
    parameters: int = 0
    gpu_waits: list[Line] = field(default_factory=list)  # lines, in any file, that copy a value off the GPU

    @property
    def bottleneck(self) -> str:
        return max(self.shares, key=self.shares.__getitem__)

    @property
    def steps_per_second(self) -> float | None:
        return self.steps / self.seconds if self.steps else None

    def as_json(self) -> dict[str, object]:
        return {
            "steps": self.steps,
            "updates": self.updates,
            "seconds": round(self.seconds, 2),
            "steps_per_second": self.steps_per_second,
            "updates_per_second": self.updates and self.updates / self.seconds,
            "device": self.device,
            "shares": {name: round(share, 4) for name, share in self.shares.items()},
            "bottleneck": self.bottleneck,
            "lines": [{"file": file, "line": line, "share": round(share, 4)} for file, line, share in self.lines],
        }


def read_profile(records: Records) -> Profile | None:
    """Build a run's profile from its records, or return None if no process was seen to step or to learn."""
    profiled = [record for record in records.all if record.profile and record.profile["seconds"] > 0]
    workers = [record for record in profiled if records.is_a_vector_worker(record)]
    leaders = [record for record in profiled if record not in workers]
    if not leaders:
        return None
    seconds = dict.fromkeys(SHARES, 0.0)
    samples = []
    for record in leaders:
        own = _samples_of(record)
        # Among several processes, one that waits for another is doing what that one does, which is counted there.
        for name, spent in _divided(record, own, without_waits=len(leaders) > 1).items():
            seconds[name] += spent
        samples += own
    drawing = _total(workers, "rendering_in_steps_seconds") / (_total(workers, "environment_seconds") or 1)
    seconds["rendering"] += seconds["environment"] * drawing
    seconds["environment"] *= 1 - drawing

    facts = [record.profile or {} for record in leaders]
    counts = records.counts()
    return Profile(
        seconds=_seconds_of_all(leaders),
        shares=as_shares(seconds),
        lines=slowest_lines(samples),
        steps=counts.steps or None,
        updates=counts.updates or None,
        device=records.device(),
        modules=records.modules(),
        stepping_processes=len(workers) or sum(bool(record.counts["steps"]) for record in leaders),
        frames=int(_total(profiled, "frames")),
        has_window=bool(_total(profiled, "has_window")),
        compilations=sum(fact["compilations"] for fact in facts),
        compiled_to_the_end=any(fact["last_compiled"] > 0.75 * fact["seconds"] for fact in facts),
        torch_threads=_most_threads_at_once(leaders),
        parameters=max(record.counts["parameters"] for record in leaders),
        gpu_waits=[line for line in slowest_lines(samples, own=False) if _WAITS_FOR_THE_GPU.search(line.code)],
    )


def _span(record: Record) -> tuple[float, float]:
    assert record.profile
    return record.time - record.profile["seconds"], record.time


def _seconds_of_all(records: list[Record]) -> float:
    """Return the seconds in which any of the processes ran.

    They may run side by side, or one after another, as in a loop over seeds.
    """
    seconds = 0.0
    covered_until = 0.0
    for start, end in sorted(map(_span, records)):
        seconds += max(end - max(start, covered_until), 0.0)
        covered_until = max(covered_until, end)
    return seconds


def _most_threads_at_once(records: list[Record]) -> int:
    most = 0
    for moment, _ in map(_span, records):
        threads = 0
        for record in records:
            start, end = _span(record)
            if start <= moment < end:
                threads += (record.profile or {})["torch_threads"] or 0
        most = max(most, threads)
    return most


def as_shares(seconds: dict[str, float]) -> dict[str, float]:
    total = sum(seconds.values())
    if not total:
        return {name: float(name == "other") for name in SHARES}
    return {name: seconds[name] / total for name in SHARES}


def slowest_lines(samples: Iterable[Sample], *, own: bool = True) -> list[Line]:
    """Give each sample to its innermost line. With `own`, only lines in the user's own files count."""
    seconds: dict[tuple[str, int], float] = {}
    total = 0.0
    for sample in samples:
        total += sample.seconds
        places = [place for place in sample.stack if not (own and _LIBRARY_FILE.search(place.file))]
        if places:
            key = places[-1].file, places[-1].line
            seconds[key] = seconds.get(key, 0.0) + sample.seconds
    slowest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:_MOST_LINES]
    return [Line(file, line, seconds[file, line] / total) for file, line in slowest]


def _total(records: list[Record], count: str) -> float:
    return float(sum(record.counts[count] for record in records))


def _stack(record: Record, numbers: list[int]) -> Stack:
    assert record.profile
    stack = []
    for number in numbers:
        file, line, function = record.profile["places"][number]
        if not file.startswith("<"):
            file = os.path.join(record.profile["folder"], file)
        stack.append(Place(file, line, function))
    return stack


def _samples_of(record: Record) -> list[Sample]:
    assert record.profile
    return [Sample(kind, _stack(record, numbers), seconds) for kind, numbers, seconds in record.profile["samples"]]


def _divided(record: Record, samples: list[Sample], *, without_waits: bool) -> dict[str, float]:
    """Return the seconds of each share. Steps and frames were timed exactly, and the samples divide the rest."""
    assert record.profile
    counts = record.counts
    exact = {
        "environment": max(counts["environment_seconds"] - counts["rendering_in_steps_seconds"], 0.0),
        "rendering": counts["rendering_seconds"],
    }
    between = max(record.profile["seconds"] - sum(exact.values()), 0.0)
    step_sites = [_stack(record, numbers) for numbers in record.profile["step_sites"]]
    forks = find_forks(samples, step_sites)
    others = [sample for sample in samples if sample.kind != "environment"]
    sampled = sum(sample.seconds for sample in others)
    seconds = {**dict.fromkeys(SHARES, 0.0), **exact}
    if not sampled:
        seconds["other"] = between
    for sample in others:
        if not (without_waits and sample.kind == "waiting"):
            seconds[share_of(sample, forks, step_sites)] += between * sample.seconds / sampled
    return seconds
