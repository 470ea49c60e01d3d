"""Step counts and durations as people write them."""

import re
from decimal import Decimal

from rldoctor.base.errors import UsageError

_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_steps(text: str | int, flag: str) -> int:
    found = re.fullmatch(
        r"(\d{1,15}(?:\.\d{1,9})?(?:e\d{1,2})?)([kmgb]?)", re.sub(r"_|,(?=\d{3}\b)", "", str(text).strip().lower())
    )
    steps = Decimal(found[1]) * _MULTIPLES[found[2]] if found else Decimal(0)
    if steps < 1 or steps != int(steps):
        raise UsageError(f"{flag} must be a whole number of steps above 0, such as 5000, 200k or 35M, not {text!r}")
    return int(steps)


def parse_duration(text: str, flag: str) -> float:
    """In seconds. A bare number is seconds too."""
    compact = text.lower().replace(" ", "")
    whole = re.fullmatch(r"(\d{1,9}(\.\d+)?[dhms])+|\d{1,9}(\.\d+)?", compact)
    seconds = (
        sum(float(n) * _SECONDS[unit or "s"] for n, unit in re.findall(r"([\d.]+)([dhms]?)", compact)) if whole else 0
    )
    if not seconds:
        raise UsageError(f"{flag} must be a duration such as 90s, 45m or 11h30m, not {text!r}")
    return seconds


def duration(seconds: float) -> str:
    if seconds >= 36000:
        return f"{seconds / 3600:,.0f} hours"
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{seconds:.0f} s"


def figure(value: float) -> str:
    """Write a measured number without needless digits: 1,310, or 4.2, or 0.031."""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
