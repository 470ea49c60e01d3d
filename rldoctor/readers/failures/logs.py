"""A log as people have it, turned into plain text a piece at a time."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

CHUNK = 1 << 18
_MOST_NOTEBOOK_BYTES = 50 << 20
_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]{0,30}[A-Za-z]|\][^\x07\x1b]{0,300}(?:\x07|\x1b\\))")
_SPELLED_ESCAPES = re.compile(r"(?:\\x1b|\\u001b|\\033|\^\[|␛)\[[0-9;?]{0,30}[A-Za-z]")
_PREFIX = re.compile(
    r"^(?:[ \t]{0,8}(?:>(?= )|\[rank ?\d{1,5}\]:?|\[\d{1,3},\d{1,5}\]<std\w{3}>:|\(\w{1,40} pid=\d{1,8}[^)\n]{0,40}\)"
    r"|\[?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d[.,\d]{0,10}(?:Z|[+-]\d\d:?\d\d)?\]?:?|\[\d\d:\d\d:\d\d[.,\d]{0,10}\]"
    r"|[\w.-]{1,40}[-_]\d{1,3} {1,4}\||#\d{1,3} \d{1,5}\.\d{1,3}|\d{1,4}:(?= )|[│┃|](?= )|```\w{0,12}) ?){1,4}| ?[│┃]$",
    re.MULTILINE,
)
_NARROWEST_TERMINAL = 40


def pieces(stream: BinaryIO) -> Iterator[str]:
    """Yield the decoded text without colour codes. A notebook gives its cells' outputs."""
    head = stream.read(CHUNK)
    decoder = codecs.getincrementaldecoder(json.detect_encoding(head))(errors="replace")
    text = decoder.decode(head)
    if re.match(r'\s*\{\s*"(cells|nbformat|metadata)"', text):
        text += decoder.decode(stream.read(_MOST_NOTEBOOK_BYTES))
        text = _notebook_outputs(text) or text
    held = ""
    while True:
        for start in range(0, len(text), CHUNK):
            piece = held + text[start : start + CHUNK]
            end = piece.rfind("\n", len(piece) - 4096) + 1 or len(piece)  # whole lines, so that no code is cut in two
            held = piece[end:]
            yield without_colour(piece[:end])
        data = stream.read(CHUNK)
        if not data:
            yield without_colour(held)
            return
        text = decoder.decode(data)


def without_colour(text: str) -> str:
    if "\0" in text:
        text = text.replace("\0", "")
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    if any(mark in text for mark in ("1b[", "033[", "^[", "␛")):
        text = _SPELLED_ESCAPES.sub("", text)
    return text


def unwrapped(text: str) -> str | None:
    """Rejoin the lines that a terminal broke at its last column. Return None unless it seems that one did."""
    lines = text.replace("\r", "").split("\n")
    lengths = Counter(map(len, lines))
    width = max(lengths)
    if width < _NARROWEST_TERMINAL or width > 250 or len(lines) < 2:
        return None
    return "".join(line if len(line) == width else line + "\n" for line in lines)


def without_prefixes(text: str) -> str:
    """Take away what loggers, launchers and Markdown put before each line."""
    return _PREFIX.sub("", re.sub(r"\r\n?", "\n", text))


def plain(text: str) -> str:
    """Put a text on one line, without prefixes and with straight quotes."""
    text = without_prefixes(text)
    return " ".join(text.translate({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}).split())


def _notebook_outputs(text: str) -> str | None:
    """Return all that a notebook's cells printed, or None if the text is not a notebook."""
    printed = []
    try:
        for cell in json.loads(text)["cells"]:
            for output in cell.get("outputs", []):
                printed.append(_output_text(output))
        return "\n".join(printed)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None


def _output_text(output: Any) -> str:
    if "traceback" in output:
        return "\n".join([*output["traceback"], f"{output['ename']}: {output['evalue']}"])
    text = output.get("text") or output.get("data", {}).get("text/plain", "")
    return "".join(text) if isinstance(text, list) else str(text)
