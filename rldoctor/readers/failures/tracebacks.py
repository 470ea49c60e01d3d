"""Reading the exception that ended a program out of its output, in Python's, IPython's and rich's layouts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rldoctor.model.failure import CRASH, Failure, Frame, Raised
from rldoctor.readers.failures.logs import without_colour, without_prefixes

KEPT_OUTPUT = 6000
_READ_OUTPUT = 200_000
_MOST_MESSAGE_LINES = 12
_LONGEST_LINE = 2000

_FRAME_LAYOUTS = (
    re.compile(r'\s*File "(?P<file>[^"]+)", line (?P<line>\d+)(?:,? in (?P<function>\S+))?'),
    re.compile(r"\s*(?:File )?(?P<file>\S.*?\.pyx?):(?P<line>\d+),? in (?P<function>[\w.<>]+)"),
    re.compile(r"\s*File (?P<file>\S.*?\.pyx?):(?P<line>\d+)$"),
    re.compile(r"(?P<file>\S+\.py|<ipython-input[^>]*>) in (?P<function>[\w.<>]+)"),
    re.compile(r"(?P<file>Cell In ?\[\d+\]), line (?P<line>\d+)"),
)
_POINTED_LINE = re.compile(r"\s*(?:-*>|❱) *(?P<line>\d+)[ │]*(?P<code>.*)")
_EXCEPTION = re.compile(r"(?P<type>[A-Za-z_][\w.]*(?:\([\w.]+\))?)(?::(?: (?P<message>.*))?)?")
_EXCEPTION_NAME = re.compile(r"(Error|Exception|NotFound|NotInstalled|Interrupt|Exit)\)?$")
_HEADER = "Traceback (most recent call last)"
_LINKS = ("During handling of the above exception", "The above exception was the direct cause")
_IGNORED = ("Exception ignored", "Error in atexit")
_NATIVE_CRASH = re.compile(r"(?:Fatal Python error|Windows fatal exception): (.*)")
# A parent process raises these once its worker has died of something else.
_AFTERMATH = ("EOFError", "BrokenPipeError", "ConnectionResetError", "CalledProcessError", "ChildFailedError")


def read_failure(output: str, command: Sequence[str] = (), ending: str = "") -> Failure:
    """Return the failure that an output shows. Its chain is the last that is neither ignored nor an aftermath."""
    text = without_colour(output[-_READ_OUTPUT:])
    lines = [line[:_LONGEST_LINE].rstrip() for line in without_prefixes(text).split("\n")]
    chains = list(_chains(lines))
    causes = [chain for chain in chains if not chain[-1].type.endswith(_AFTERMATH)]
    traced = [chain for chain in causes if any(raised.frames for raised in chain)]
    candidates = traced or causes or chains
    last_chain = candidates[-1] if candidates else []
    return Failure(list(command), last_chain, text[-KEPT_OUTPUT:], ending)


@dataclass
class _Reading:
    """The chain of exceptions that is being read."""

    chain: list[Raised] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)  # of the exception whose own line has not come yet
    linked: bool = False  # the next exception belongs to this chain
    ignored: bool = False


def _chains(lines: list[str]) -> Iterator[list[Raised]]:
    reading = _Reading()
    for index, line in enumerate(lines):
        frame = _frame(line)
        crash = _NATIVE_CRASH.match(line)
        exception = None if frame else _exception(lines, index, after_frames=bool(reading.frames))
        begins_another = _HEADER in line or frame or exception or crash or line.startswith(_IGNORED)
        if begins_another and reading.chain and not reading.linked:
            if exception and not reading.frames and reading.chain[-1].frames:
                continue  # a message may quote other errors
            if not reading.ignored:
                yield reading.chain
            reading = _Reading()
        if crash:
            yield [Raised(CRASH, crash[1], _crash_frames(lines[index + 1 :]))]
            return
        if line.startswith(_LINKS):
            reading.linked = True
        elif line.startswith(_IGNORED):
            reading.ignored = True
        elif _HEADER in line:
            reading.frames = []
        elif frame:
            reading.frames.append(frame)
        elif exception:
            exception.frames = reading.frames
            reading = _Reading([*reading.chain, exception], ignored=reading.ignored)
        elif reading.frames:
            _note_code(reading.frames[-1], line)
    if reading.chain and not reading.ignored:
        yield reading.chain


def _frame(line: str) -> Frame | None:
    if ".py" not in line and 'File "' not in line and not line.startswith(("Cell In", "<ipython")):
        return None
    for layout in _FRAME_LAYOUTS:
        found = layout.match(line)
        if found:
            parts = found.groupdict("")
            return Frame(parts["file"], int(parts.get("line") or 0), parts.get("function", ""))
    return None


def _note_code(frame: Frame, line: str) -> None:
    if pointed := _POINTED_LINE.match(line):
        frame.line = int(pointed["line"])
        frame.code = pointed["code"].strip()
    elif not frame.code and line.startswith(" "):
        frame.code = line.strip()


def _exception(lines: list[str], index: int, *, after_frames: bool) -> Raised | None:
    """Read the exception that begins on that line, if one does.

    After frames, any capitalised name will do. Elsewhere it must be named like an exception and have a message.
    """
    found = _EXCEPTION.fullmatch(lines[index].strip())
    if not found:
        return None
    name = found["type"]
    message = found["message"] or ""
    indented = lines[index].startswith(" ")
    named_like_one = bool(_EXCEPTION_NAME.search(name)) and (bool(message) or (after_frames and not indented))
    ends_frames = after_frames and not indented and re.search(r"(^|\.)_?[A-Z]\w*$|\.error$", name)
    if not (named_like_one or ends_frames) or (name.endswith("Warning") and not after_frames):
        return None
    for line in lines[index + 1 : index + _MOST_MESSAGE_LINES]:
        if (message and not line) or _HEADER in line or _frame(line) or line.startswith((*_LINKS, *_IGNORED, "---")):
            break
        message = f"{message}\n{line}".strip()
    return Raised(name, message)


def _crash_frames(lines: list[str]) -> list[Frame]:
    """Return the frames of the thread that crashed, the outermost first.

    faulthandler lists each thread's frames from the innermost, and calls the thread that crashed current.
    """
    frames: list[Frame] = []
    in_current_thread = False
    for line in lines:
        if not in_current_thread:
            in_current_thread = line.startswith("Current thread")
        elif frame := _frame(line):
            frames.insert(0, frame)
        elif not line:
            break
    return frames
