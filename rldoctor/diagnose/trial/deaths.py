"""Finding, in a run's records, a process or a thread that died."""

import re
from typing import NamedTuple

from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial.records import Record, Records, Stack, is_ours

_FRAME = re.compile(r'  File "(.+)", line \d+,? in .*\n(?:    .*\n)*')
# One side of a pipe raises these once the other has gone, whether that was by a fault or at the end of its work.
_AFTERMATH = re.compile(r"((BrokenPipe|ConnectionReset)Error|connection\.py.*\n(    .*\n)*EOFError)[^\n]*\s*$")
_PLAIN_EXIT = re.compile(r"SystemExit[^\n]*\s*$")
_SUBJECTS = {"thread": "a thread", "worker": "a worker", "process": "a Python process", "exit": "a Python process"}


class Death(NamedTuple):
    time: float
    subject: str  # such as "a worker"
    traceback: str


def first_death(records: Records, alive: set[int], output: str) -> Death | None:
    """Give the first that is a fault in itself. Later ones tend to follow from it."""
    everyone = records.all
    deaths = []
    for record in everyone:
        is_a_child = records.has_python_parent(record)
        if is_a_child and _is_a_question(record):
            continue
        for death in record.deaths:
            is_its_parents_to_judge = is_a_child and death["where"] == "exit" and _PLAIN_EXIT.search(death["traceback"])
            follows_from_another = (is_a_child or death["where"] != "process") and _AFTERMATH.search(death["traceback"])
            if not is_its_parents_to_judge and not follows_from_another:
                deaths.append(Death(death["time"], _SUBJECTS[death["where"]], without_our_frames(death["traceback"])))
        if record.ended or record.pid in alive:
            continue
        subject = "a worker" if is_a_child else "a Python process"
        if crash := records.crash_of(record):
            deaths.append(Death(record.time, subject, without_our_frames(crash)))
        elif _was_killed(record, everyone, output):
            deaths.append(Death(record.time, subject, as_traceback(record.stacks[0], "Killed: it got SIGKILL")))
    return min(deaths, default=None)


def _is_a_question(record: Record) -> bool:
    """Libraries try things out in a `python -c` of their own, and expect some of those to fail."""
    is_a_worker = record.forked or "multiprocessing.spawn" in record.modules
    return record.program[:1] in (["-c"], ["-"], [""]) and not is_a_worker


def _was_killed(record: Record, everyone: list[Record], output: str) -> bool:
    """That is how the system ends a process that takes too much memory. A Python parent says so, or a shell does."""
    if any(record.pid in other.killed_children for other in everyone):
        return True
    return bool(re.search(rf"\b{record.pid} Killed\b|^Killed$", output, re.MULTILINE))


def without_our_frames(text: str) -> str:
    return _FRAME.sub(lambda frame: "" if is_ours(frame[1]) else frame[0], text)


def as_traceback(stack: Stack, last_line: str) -> str:
    """Write a stack as Python would, so that the one reader of tracebacks can take it from there."""
    lines = ["Traceback (most recent call last):"]
    for file, line, function in stack:
        lines.append(f'  File "{file}", line {line}, in {function}')
        for code in peek(file).split("\n")[line - 1 : line]:
            lines.append(f"    {code.strip()}")
    return "\n".join([*lines, last_line, ""])
