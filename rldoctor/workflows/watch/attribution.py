"""What NVML's readings show of our own use of a card. A neighbour's load must never pass as ours.

NVML names processes in two places: its lists of who is on the card, and its samples of each one's share of the load.
Inside a container, either may use the host's process ids, which we cannot see:

    driver               lists              shares
    before 535.113       the host's ids     the host's ids
    535.113 to 565       ours               the host's ids
    from 570.86          ours               ours

So nothing here goes by the driver's version. An id that has a share and is in no list is evidence enough.
"""

import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Literal

from rldoctor.hardware.readings import Reading
from rldoctor.workflows.watch.figures import Figures, mean, summarise

State = Literal["ours", "held", "unknown", "absent"]  # held: we are on the card, and were not seen working
_MOST_TELLING_FIRST: tuple[State, ...] = ("ours", "held", "unknown", "absent")
_NOISE = 1.0  # per cent
_ROUNDING = 5.0  # per cent
_LEAST_BUSY_SAMPLES = 0.1  # starting up alone gives a few
_LEAST_BUSY_SAMPLES_BESIDE_OTHERS = 0.25  # an H200 credits an idle process with a slice of a busy one's load at times
_CONTEXT_BYTES = 50 << 20  # a CUDA context takes more than this
_OVERHEAD_BYTES = 10 << 20  # what a process takes beyond its listed memory: 7 MiB on an H100, 8 on an L40S


@dataclass(frozen=True)
class Usage:
    state: State
    reason: str = ""
    utilisation: float | None = None  # ours
    figures: Figures | None = None


def best_usage(
    readings: list[Reading], started: float, since: float, pids: Collection[int], uuid: str | None = None
) -> Usage:
    """Judge the card with that UUID or, without one, the card that shows most of us."""
    cards = [uuid]
    if readings and not uuid:
        cards = list(dict.fromkeys(reading.uuid for reading in readings))
    usages = []
    for card in cards:
        own = [reading for reading in readings if reading.uuid == card]
        before = [reading for reading in own if reading.time < started]
        during = [reading for reading in own if reading.time >= since]
        usages.append(attribute(before, during, pids))
    return min(usages, key=lambda usage: (_MOST_TELLING_FIRST.index(usage.state), -(usage.utilisation or 0)))


def attribute(before: list[Reading], during: list[Reading], pids: Collection[int]) -> Usage:
    """Judge our use of one card, from its readings before our process started and while it ran."""
    if not during:
        return Usage("unknown", "NVML gave no readings of this card during the run")
    ours = set(pids)
    figures = summarise(before, during, pids)
    present = [reading for reading in during if ours & reading.listed.keys()]
    share = _credited(present or during, ours)
    if share is not None:
        return Usage("ours", "NVML credits the load to our process", share, figures)
    if present:
        return replace(_while_listed(before, present, ours), figures=figures)
    newcomers: set[int] = set()
    for reading in during:
        newcomers.update(job.pid for job in reading.jobs)
    newcomers -= _everyone(before)
    if len(newcomers) == 1:  # most likely ourselves, under the host's number
        figures["other_processes"] = [pid for pid in figures["other_processes"] if pid not in newcomers]
    return replace(_while_unlisted(before, during, newcomers), figures=figures)


def _credited(readings: list[Reading], pids: set[int]) -> float | None:
    """Return these processes' mean share, or None unless they are seen working often enough to believe it."""
    shares = _shares(readings, pids)
    if not any(shares):
        return None
    slight = fmean(shares) <= _ROUNDING < fmean(_shares(readings, _everyone(readings) - pids))
    least = _LEAST_BUSY_SAMPLES_BESIDE_OTHERS if slight else _LEAST_BUSY_SAMPLES
    busy_samples = sum(share != 0 for share in shares)
    if busy_samples > len(shares) * least:
        return min(fmean(shares), 100)
    return None


def _while_listed(before: list[Reading], present: list[Reading], ours: set[int]) -> Usage:
    """Judge a card that lists our process, while NVML credits no load to its id."""
    total = mean(reading.utilisation for reading in present)
    if total is None:
        return Usage("unknown", "our process is on the card, and NVML reports no utilisation here, as under MIG")
    listed = _listed(present)
    others = (listed | _everyone(before)) - ours
    foreign = mean(_shares(present, others)) or 0
    if total <= _NOISE or (foreign > _NOISE and total - foreign <= _ROUNDING):
        return Usage("held", "our process is on the card, and next to none of the load is ours", 0.0)
    nameless = _everyone(present) - others - ours
    if any(_shares(present, nameless)):
        return _under_the_hosts_ids(present, ours, nameless)
    if foreign > _NOISE or _others_compute(present, ours):
        return Usage("unknown", "other processes use this card too, and NVML does not show the load to be ours")
    idle = mean(0 if _is_vacant(reading) else reading.utilisation for reading in before) or 0
    if total > idle + _NOISE:
        return Usage("ours", "ours is the only process on the card", total - idle)
    return Usage("held", "our process is on the card, and its load does not rise above the idle one", 0.0)


def _under_the_hosts_ids(present: list[Reading], ours: set[int], nameless: set[int]) -> Usage:
    """Judge a load whose ids no list holds. They are ours only if nobody else, listed or hidden, is on the card."""
    listed = _listed(present)
    hiding = median(map(_may_hide_a_process, present)) > 0
    if hiding or not listed <= ours or len(nameless) > len(listed):
        return Usage("unknown", "NVML gives the load by the host's process ids, and others may be on the card too")
    share = _credited(present, nameless)
    if share is None:
        return Usage("held", "our process is on the card, and was hardly ever seen working", 0.0)
    return Usage("ours", "the card is at work, and all the memory in use on it is our process's", share)


def _while_unlisted(before: list[Reading], during: list[Reading], newcomers: set[int]) -> Usage:
    """Judge a card that does not list our process. It is absent only if nothing there could be it under another id."""
    memories = [reading.memory for reading in during if reading.memory is not None]
    if not memories or all(reading.compute is None for reading in during):
        return Usage("unknown", "NVML does not say who is on the card here, as under WSL2 and in some containers")
    grew = max(memories) - (mean(reading.memory for reading in before) or 0) > _CONTEXT_BYTES
    # The median, because an L40S with nothing on it can read 100% for a moment.
    usual = median(reading.utilisation or 0 for reading in during)
    busier = usual > (mean(reading.utilisation for reading in before) or 0) + _NOISE
    could_be_hidden = sys.platform != "win32"  # where the desktop's memory comes and goes, and the lists are whole
    if newcomers or (could_be_hidden and (grew or (busier and not _everyone(before)))):
        return Usage("unknown", "NVML does not list our process; in a container it may know only the host's ids")
    return Usage("absent", "NVML saw no process of ours, and no memory taken", 0.0)


def _everyone(readings: list[Reading]) -> set[int]:
    """Return the ids of the processes that are in any list or have any share."""
    pids = _listed(readings)
    for reading in readings:
        pids.update(reading.shares or ())
    return pids


def _listed(readings: list[Reading]) -> set[int]:
    pids: set[int] = set()
    for reading in readings:
        pids.update(reading.listed)
    return pids


def _others_compute(readings: list[Reading], ours: set[int]) -> bool:
    for reading in readings:
        for process in reading.compute or ():
            if process.pid not in ours:
                return True
    return False


def _shares(readings: list[Reading], pids: set[int]) -> list[int]:
    """Return what these processes took together, in each reading that has shares."""
    totals = []
    for reading in readings:
        if reading.shares is not None:
            totals.append(sum(share for pid, share in reading.shares.items() if pid in pids))
    return totals


def _may_hide_a_process(reading: Reading) -> bool:
    """Say whether the listed processes may not account for the memory in use.

    Another container's process is in none of our lists, but its memory counts in the card's total.
    """
    accounted = sum((process.memory or 0) + _OVERHEAD_BYTES for process in reading.listed.values())
    return reading.memory is None or reading.memory - accounted > _CONTEXT_BYTES


def _is_vacant(reading: Reading) -> bool:
    """Say whether nothing is on the card. Any utilisation that it then shows is left over from the driver's start."""
    return not reading.listed and not _may_hide_a_process(reading)
