"""Comparing two failures of one command: is the second the same, or did the program get further?"""

import os
import re
from enum import Enum, auto

from rldoctor.model.failure import Failure, Frame


class Progress(Enum):
    SAME = auto()
    EARLIER = auto()
    ELSEWHERE = auto()  # another failure, at the same line of the user's code or at one that can't be compared
    LATER = auto()


def fingerprint(failure: Failure) -> tuple[str, ...]:
    """Return what stays the same when one fault is met twice, whatever the paths, addresses and versions."""
    message = re.sub(r"\S*[/\\]\S*|0x[0-9a-f]+|\d+", "", failure.summary)
    if not failure.frames:
        return message, "", ""
    innermost = failure.frames[-1]
    return message, _name(innermost), innermost.function


def compare(before: Failure, after: Failure) -> Progress:
    if fingerprint(before) == fingerprint(after):
        return Progress.SAME
    for old, new in zip(_way_in(before), _way_in(after), strict=False):
        if (_name(old), old.function) != (_name(new), new.function):
            break
        if new.line > old.line:
            return Progress.LATER
        if new.line < old.line:
            return Progress.EARLIER
    return Progress.ELSEWHERE


def _way_in(failure: Failure) -> list[Frame]:
    """List the user's own frames. Only they can be compared, since a package's lines differ between releases."""
    if not failure.exception:
        return []
    return [frame for frame in failure.exception.frames if frame.origin == "user"]


def _name(frame: Frame) -> str:
    return frame.module or os.path.basename(frame.file)
