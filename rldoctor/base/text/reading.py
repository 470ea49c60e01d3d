"""Reading text as people really save it."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from rldoctor.base.errors import UsageError

MOST_FILE_BYTES = 20_000_000


def read_text(path: Path, limit: int = MOST_FILE_BYTES) -> str:
    """Read a user's file in UTF-8, UTF-16 or UTF-32, with plain line ends. A byte that fits none becomes U+FFFD."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit / 1e6:g} MB")
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise UsageError(f"{path} is not a text file")
    return re.sub("\r+\n?", "\n", text).replace("\ufeff", "").replace("\xa0", " ").rstrip("\x1a")


def parse_toml(text: str, source: object) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{source} is not valid TOML: {error}") from error


def peek(path: str | Path, limit: int = 1 << 20) -> str:
    """The start of a file, or nothing if it can't be read."""
    try:
        with open(path, "rb") as file:
            return file.read(limit).decode(errors="replace")
    except (OSError, ValueError):
        return ""
