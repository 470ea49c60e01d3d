"""The lines on which a TOML or JSON file's keys and strings stand. The parsers give no positions."""

import re
from collections.abc import Iterator
from pathlib import Path

from rldoctor.model.findings import Location

_HEADER = re.compile(r"\s*\[\[?\s*([\w.\"' -]+?)\s*\]\]?\s*(?:#.*)?")
# A string in double quotes, one in single quotes, a bare key at the start of the line, or a comment.
_TOKEN = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|^\s*([\w-]+)|#.*""")


class Lines:
    def __init__(self, text: str, path: Path) -> None:
        self._path = str(path)
        self._first: dict[tuple[str, str], int] = {}
        self._headers: dict[str, list[int]] = {}
        table = ""
        for number, line in enumerate(text.split("\n"), 1):
            if header := _HEADER.fullmatch(line[:300]):
                table = header[1].replace('"', "").replace("'", "")
                self._headers.setdefault(table, []).append(number)
                parent, _, key = table.rpartition(".")
                self._first.setdefault((parent, key), number)
                continue
            for word in _words(line):
                self._first.setdefault((table, word), number)
                self._first.setdefault(("", word), number)

    def of(self, word: str, table: str = "") -> Location:
        """Finds a key or a string, in that table if it is there."""
        return Location(self._path, self._first.get((table, word)) or self._first.get(("", word), 1))

    def of_entry(self, table: str, position: int) -> Location:
        """Finds the first key of an entry in an array of tables, such as a lock file's [[package]]."""
        starts = self._headers.get(table, [])
        if position < len(starts):
            return Location(self._path, starts[position] + 1)
        return Location(self._path, 1)


def _words(line: str) -> Iterator[str]:
    for token in _TOKEN.finditer(line[:2000]):
        word = token[1] or token[2] or token[3]
        if word:
            yield word.replace('\\"', '"')
