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
    return {
        "uuid": during[0].uuid,
        "name": during[0].name,
        "samples": len(during),
        "utilisation": mean(reading.utilisation for reading in during),
        "idle_utilisation": mean(reading.utilisation for reading in before),
        "memory_bytes": _highest(reading.memory for reading in during),
        "idle_memory_bytes": mean(reading.memory for reading in before),
        "watts": mean(reading.watts for reading in during),
        "idle_watts": mean(reading.watts for reading in before),
        "clock_mhz": mean(reading.clock for reading in during),
        "celsius": _highest(reading.celsius for reading in during),
        "throttled": _throttles(during),
        "other_processes": sorted(_neighbours(during, pids)),
    }


def _throttles(readings: list[Reading]) -> list[str]:
    """Name the reasons for which the card was slowed in more than a tenth of the readings."""
    names = []
    for bit, name in _THROTTLES.items():
        throttled = [reading for reading in readings if (reading.throttle or 0) & bit]
        if len(throttled) > len(readings) / 10:
            names.append(name)
    return names


def _neighbours(readings: list[Reading], pids: Collection[int]) -> set[int]:
    """Return the ids of the processes that compete with us.

    Those are other jobs, unless MIG keeps them apart, and desktop programs that work hard.
    """
    jobs = set()
    for reading in readings:
        jobs.update(reading.jobs)
    our_instances = {job.mig_instance for job in jobs if job.pid in pids}
    found = {job.pid for job in jobs if not our_instances or job.mig_instance in our_instances}
    work = Counter[int]()
    for reading in readings:
        listed = reading.listed
        for pid, share in (reading.shares or {}).items():
            if pid in listed:
                work[pid] += share
    for pid, total in work.items():
        if total / len(readings) > _HEAVY_SHARE:
            found.add(pid)
    return found - set(pids)


def describe(figures: Figures) -> list[list[str]]:
    """Lay the figures out as a table."""
    rows = [["NVML", "Idle", "Running"]]
    for label, key, scale, unit in _ROWS:
        running = figures[key]
        if running is None:
            continue
        idle = figures.get(f"idle_{key}")
        idle_cell = "" if idle is None else f"{idle / scale:,.0f}{unit}"
        rows.append([label, idle_cell, f"{running / scale:,.0f}{unit}"])
    return rows


def _highest(values: Iterable[float | None]) -> float | None:
    """Return the highest of the values that are known."""
    known = [value for value in values if value is not None]
    return max(known, default=None)


def mean(values: Iterable[float | None]) -> float | None:
    """Average the values that are known."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
