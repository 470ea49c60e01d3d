"""A user's text file, edited in places and otherwise left byte for byte as it was."""

import codecs
import json
import re
from pathlib import Path
from typing import NamedTuple

from rldoctor.base.text.reading import read_text

_LINE_END = re.compile(r"\r*\n|\r")


class Span(NamedTuple):
    start: int
    end: int


class Document:
    def __init__(self, path: Path) -> None:
        read_text(path)  # refuses what is unreadable, too large or not text
        self.path = path
        data = path.read_bytes()
        # The byte-order mark stays in the text, so that it is written back.
        self._encoding = json.detect_encoding(data).removesuffix("-sig")
        if self._encoding in ("utf-16", "utf-32"):
            self._encoding += "-le" if data.startswith(codecs.BOM_LE) else "-be"
        self.text = data.decode(self._encoding, errors="surrogateescape")
        first = _LINE_END.search(self.text)
        self._newline = first[0] if first else "\n"
        self._changes: list[tuple[Span, str]] = []

    def lines(self) -> list[Span]:
        """Give each line without its end, and without the byte-order mark."""
        return [Span(*found.span()) for found in re.finditer(r"[^\r\n\ufeff\x1a]+", self.text)]

    def line_at(self, position: int) -> Span:
        return next(line for line in self.lines() if line.end >= position)

    def replace(self, span: Span, text: str) -> None:
        self._changes.append((span, text))

    def remove_line(self, position: int) -> None:
        line = self.line_at(position)
        ending = _LINE_END.match(self.text, line.end)
        self.replace(Span(line.start, ending.end() if ending else line.end), "")

    def add_lines(self, lines: list[str], after: int | None = None) -> None:
        """Add them after the line that holds this position, or else after the last."""
        existing = self.lines()
        if after is not None:
            end = self.line_at(after).end
        elif existing:
            end = existing[-1].end
        else:
            end = len(self.text)
        ending = _LINE_END.match(self.text, end)
        place = ending.end() if ending else end
        is_removed = any(span.end == place and not text for span, text in self._changes)
        addition = "".join(line + self._newline for line in lines)
        if existing and not ending and not is_removed:  # the line before has no end of its own
            addition = self._newline + addition
        if lines:
            self.replace(Span(place, place), addition)

    def encoded(self) -> bytes:
        pieces = []
        done = 0
        for span, text in sorted(self._changes, key=lambda change: change[0]):
            pieces += [self.text[done : span.start], text]
            done = span.end
        return "".join([*pieces, self.text[done:]]).encode(self._encoding, errors="surrogateescape")
