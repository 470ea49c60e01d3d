"""Fitting text and tables to a terminal's width, without breaking anything that a person would copy."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from rich.cells import cell_len
from rich.text import Text

INDENT = "  "
_GAP = "  "
_NARROWEST_COLUMN = 24
# A command in backticks, one of our own with its flags, or else a word. A path or an address is a word.
_UNBREAKABLE = re.compile(r"[^\s`]*`[^`]+`\S*|rldoctor [a-z]+(?: --\S+)*|\S+")


def wrapped(content: Text, width: int, *, first: str = INDENT, rest: str = INDENT) -> Text:
    """Break lines only between words. One that is wider than the terminal is left for the terminal to fold."""
    lines: list[Text] = []
    for paragraph in content.split():
        lines.extend(_lines_of(paragraph, width - len(rest)))
    return Text(first) + Text(f"\n{rest}").join(lines)


def _lines_of(paragraph: Text, width: int) -> Iterator[Text]:
    plain = paragraph.plain
    start = end = 0
    for word in _UNBREAKABLE.finditer(plain):
        if end > start and cell_len(plain[start : word.end()]) > width:
            yield paragraph[start:end]
            start = word.start()
        end = word.end()
    if end:
        yield paragraph[start:end]
    else:
        yield Text()


def table(rows: list[list[Text]], width: int) -> list[Text]:
    """Lay a table out in columns if they fit with the last one wrapped, and otherwise as a paragraph for each row."""
    widths = []
    for column in zip_longest(*rows, fillvalue=Text()):
        widths.append(max(cell.cell_len for cell in column))
    last_starts_at = len(INDENT) + sum(column_width + len(_GAP) for column_width in widths[:-1])
    last_needs = max(_longest_word_in_last_column(rows), min(widths[-1], _NARROWEST_COLUMN))
    if last_starts_at + last_needs <= width:
        return [_in_columns(row, widths, width) for row in rows]
    lines: list[Text] = []
    for row in rows[1:]:
        lines.extend(_stacked(rows[0], row, width))
    return lines


def _longest_word_in_last_column(rows: list[list[Text]]) -> int:
    longest = 0
    for row in rows:
        for word in _UNBREAKABLE.findall(row[-1].plain):
            longest = max(longest, cell_len(word))
    return longest


def _in_columns(row: list[Text], widths: list[int], width: int) -> Text:
    line = Text(INDENT)
    for cell, column_width in zip(row[:-1], widths, strict=False):
        line += cell + Text(" " * (column_width - cell.cell_len) + _GAP)
    line += wrapped(row[-1], width, first="", rest=" " * line.cell_len)
    line.rstrip()
    return line


def _stacked(header: list[Text], row: list[Text], width: int) -> Iterator[Text]:
    yield wrapped(_titled(header[0], row[0]), width)
    for title, cell in zip(header[1:], row[1:], strict=False):
        if cell:
            yield wrapped(_titled(title, cell), width, first=INDENT * 2, rest=INDENT * 3)


def _titled(title: Text, cell: Text) -> Text:
    if not title:
        return cell
    return title + Text(": ") + cell
