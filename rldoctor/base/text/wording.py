"""Putting names, counts and other people's text into sentences."""

import re
from collections.abc import Iterable

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters spelled out, so that none can act on a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def listed(items: Iterable[str], most: int = 6) -> str:
    """'a', 'a and b', 'a, b and c', or 'a, b and 5 more'."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    """With a capital letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def last_line(text: str) -> str:
    return (text.strip().splitlines() or [""])[-1].strip()[:300]


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3].rstrip()}..."
