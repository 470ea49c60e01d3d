"""A card's readings over a run, summed up for the report."""

from collections import Counter
from collections.abc import Collection, Iterable
from statistics import fmean
from typing import Any

from rldoctor.hardware.readings import Reading

Figures = dict[str, Any]  # the `nvml` object of a JSON report
_HEAVY_SHARE = 10  # per cent; a desktop takes less, and a game more
_THROTTLES = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "thermal (software)",
    0x40: "thermal (hardware)",
    0x80: "power brake",
}
_ROWS = [
    ("Utilisation", "utilisation", 1, "%"),
    ("Memory", "memory_bytes", 1 << 20, " MiB"),
    ("Power", "watts", 1, " W"),
    ("Clock", "clock_mhz", 1, " MHz"),
    ("Temperature", "celsius", 1, " C"),
]


def summarise(before: list[Reading], during: list[Reading], pids: Collection[int]) -> Figures:
    throttled = [
        name
        for bit, name in _THROTTLES.items()
        if sum(bool((r.throttle or 0) & bit) for r in during) > len(during) / 10
    ]
    return {
        "uuid": during[0].uuid,
        "name": during[0].name,
        "samples": len(during),
        "utilisation": mean(r.utilisation for r in during),
        "idle_utilisation": mean(r.utilisation for r in before),
        "memory_bytes": max((r.memory for r in during if r.memory is not None), default=None),
        "idle_memory_bytes": mean(r.memory for r in before),
        "watts": mean(r.watts for r in during),
        "idle_watts": mean(r.watts for r in before),
        "clock_mhz": mean(r.clock for r in during),
        "celsius": max((r.celsius for r in during if r.celsius is not None), default=None),
        "throttled": throttled,
        "other_processes": sorted(_neighbours(during, pids)),
    }


def _neighbours(readings: list[Reading], pids: Collection[int]) -> set[int]:
    """Those that compete with us: other jobs, unless MIG keeps them apart, and desktop programs that work hard."""
    jobs = {job for reading in readings for job in reading.jobs}
    our_instances = {job.mig_instance for job in jobs if job.pid in pids}
    found = {job.pid for job in jobs if not our_instances or job.mig_instance in our_instances}
    work = Counter[int]()
    for reading in readings:
        listed = reading.listed
        work.update({pid: share for pid, share in (reading.shares or {}).items() if pid in listed})
    found |= {pid for pid, total in work.items() if total / len(readings) > _HEAVY_SHARE}
    return found - set(pids)


def describe(figures: Figures) -> list[list[str]]:
    """Lay the figures out as a table."""
    rows = [["NVML", "Idle", "Running"]]
    for label, key, scale, unit in _ROWS:
        if figures[key] is not None:
            values = figures.get(f"idle_{key}"), figures[key]
            rows.append([label, *("" if value is None else f"{value / scale:,.0f}{unit}" for value in values)])
    return rows


def mean(values: Iterable[float | None]) -> float | None:
    """Average the values that are known."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
