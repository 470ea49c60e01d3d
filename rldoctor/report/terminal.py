"""A report for a person. Everything goes through Text, so that nothing in a name or a path is read as markup."""

import os
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from rldoctor.base.text.wording import printable
from rldoctor.model.findings import Finding
from rldoctor.model.report import Curve, Report, Table
from rldoctor.report import layout
from rldoctor.report.layout import INDENT, wrapped

COLOURS = {"error": "red", "warning": "yellow", "unknown": "magenta", "info": "blue", None: "green"}
_MARKS = {"error": "✗", "warning": "!", "unknown": "?", None: "✓"}
_ASCII_MARKS = {**_MARKS, "error": "x", None: "+"}
_CELL_COLOURS = {"passed": "green", "gpu-proved": "green", "failed": "red", "skipped": "yellow", "unknown": "magenta"}
_CHECKLIST_GAP = "   "


def text(content: str, style: str = "") -> Text:
    """Make text safe to print, with the home folder shortened to a tilde."""
    home = os.path.expanduser("~") + os.sep
    if len(home) > 2:  # not for a home of /
        content = f" {content}".replace(f" {home}", f" ~{os.sep}")[1:]
    return Text(printable(content), style, overflow="fold")


def has_unicode(console: Console) -> bool:
    return console.encoding.startswith("utf")


def show(report: Report, console: Console, *, verbose: bool = False) -> None:
    blocks = (block for block in _blocks(report, console, verbose) if block)
    for number, block in enumerate(blocks):
        if number:
            console.print()
        console.print(Text("\n").join(block), soft_wrap=True)  # rich would fold a long path with a line end


def _blocks(report: Report, console: Console, verbose: bool) -> Iterator[list[Text]]:
    width = console.width
    yield [wrapped(text(line, "bold"), width, first="") for line in report.heading]
    yield _checklist(report, console)
    for rows in report.tables:
        yield _table(rows, width)
    if has_unicode(console) and console.is_terminal:
        for name, points in report.curves.items():
            if len(points) > 2:
                yield [text(name, "bold"), curve(points, console)]
    for finding in report.findings:
        yield list(finding_lines(finding, width, verbose=verbose))
    if report.closing:
        yield [wrapped(text(report.closing, "bold"), width, first="", rest="")]


def _checklist(report: Report, console: Console) -> list[Text]:
    marks = _MARKS if has_unicode(console) else _ASCII_MARKS
    lines: list[Text] = []
    for name, severity in report.checklist.items():
        item = Text.assemble((marks[severity], COLOURS[severity]), " ", text(name))
        if lines and lines[-1].cell_len + len(_CHECKLIST_GAP) + item.cell_len <= console.width:
            lines[-1] += Text(_CHECKLIST_GAP) + item
        else:
            lines.append(Text(INDENT) + item)
    return lines


def finding_lines(finding: Finding, width: int, *, verbose: bool = False) -> Iterator[Text]:
    label = Text(f"{finding.severity}[{finding.id}]", f"bold {COLOURS[finding.severity]}")
    yield wrapped(Text.assemble(label, "  ", text(finding.title, "bold")), width, first="")
    if finding.location:
        yield wrapped(text(f"at {finding.location.file}:{finding.location.line}"), width)
    if finding.cause:
        yield wrapped(text(finding.cause), width)
    if verbose or (finding.severity == "error" and not finding.fix):  # with no cure to offer, the output is the lead
        for line in finding.evidence:
            yield wrapped(text(f"| {line}", "dim"), width, rest=INDENT * 2)
    for symptom in finding.symptoms:
        yield wrapped(text(f"also: {symptom.title}", "dim"), width)
    if finding.fix:
        yield wrapped(text(f"fix: {finding.fix.summary}", "green"), width)
        for command in finding.fix.commands:
            yield Text(INDENT * 2 + printable(command), "cyan")


def _table(rows: Table, width: int) -> list[Text]:
    header = [text(title, "bold") for title in rows[0]]
    body = []
    for row in rows[1:]:
        body.append([text(cell, _CELL_COLOURS.get(cell, "")) for cell in row])
    return layout.table([header, *body], width)


def curve(points: Curve, console: Console) -> Text:
    import plotille

    figure = plotille.Figure()
    figure.width = max(min(console.width - 36, 60), 10)
    figure.height = 5
    figure.with_colors = figure.origin = False
    figure.x_label = figure.y_label = ""
    figure.register_label_formatter(
        float, lambda value, chars, delta, left=False: f"{value:{'<' if left else '>'}{chars}.4g}"
    )
    figure.plot([float(x) for x, _ in points], [float(y) for _, y in points])
    return Text("\n".join(figure.show().splitlines()[1:]), no_wrap=True, overflow="crop")
