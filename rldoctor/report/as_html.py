"""A page that needs nothing but itself, and the fragment that notebooks show."""

import html
from pathlib import Path
from typing import NamedTuple

from rldoctor.base.text.wording import printable
from rldoctor.model.findings import Finding
from rldoctor.model.report import Curve, Report, Table

_MARKS = {None: "✓", "error": "✗", "warning": "!", "unknown": "?"}
_WIDTH, _HEIGHT = 420, 170  # of a plot, in SVG units
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 412, 10, 146  # where its axes begin and end
_MOST_POINTS = 500


class _Tick(NamedTuple):
    value: float
    x: int
    y: int
    anchor: str

    def svg(self) -> str:
        label = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.1f}"
        return f'<text x="{self.x}" y="{self.y}" text-anchor="{self.anchor}">{label}</text>'


def _text(content: str) -> str:
    return html.escape(printable(content)).replace("$", "<span>$</span>")  # notebooks read two dollars as mathematics


def render(report: Report) -> str:
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width"><meta name="color-scheme" '
        'content="light dark">'
    )
    page = (
        f'<!doctype html>\n<html lang="en"><head>{head}<title>rldoctor '
        f"report</title></head><body>{fragment(report)}</body></html>\n"
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def fragment(report: Report) -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    parts = [f"<h2>{_text(line)}</h2>" for line in report.heading]
    parts.append('<p class="checklist">')
    for name, state in report.checklist.items():
        parts.append(f'<span class="{state or "ok"}">{_MARKS[state]} {_text(name)}</span>')
    parts.append("</p>")
    for rows in report.tables:
        parts.append(_table(rows))
    for finding in report.findings:
        parts.append(_finding(finding))
    parts.append('<div class="plots">')
    for name, points in report.curves.items():
        if len(points) > 1:
            parts.append(_plot(name, points))
    parts.append("</div>")
    parts.append(f"<p><strong>{_text(report.closing)}</strong></p>")
    return f'<div class="rldoctor"><style>{style}</style>{"".join(parts)}</div>'


def _table(rows: Table) -> str:
    header = _row(rows[0], "th")
    body = "".join(_row(row, "td") for row in rows[1:])
    return f"<table>{header}{body}</table>"


def _row(row: list[str], tag: str) -> str:
    cells = "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row)
    return f"<tr>{cells}</tr>"


def _lines(lines: tuple[str, ...]) -> str:
    if not lines:
        return ""
    return "<pre>" + _text("\n".join(lines)) + "</pre>"


def _finding(finding: Finding) -> str:
    place = f" ({finding.location.file}:{finding.location.line})" if finding.location else ""
    parts = [
        f"<h3><code>{finding.severity}[{_text(finding.id)}]</code> {_text(finding.title)}</h3>",
        f"<p>{_text(finding.cause + place)}</p>",
    ]
    for symptom in finding.symptoms:
        parts.append(f"<p>Also: {_text(symptom.title)}</p>")
    if finding.fix:
        parts.append(f"<p><strong>Fix:</strong> {_text(finding.fix.summary)}</p>{_lines(finding.fix.commands)}")
    if finding.evidence:
        parts.append(f"<details><summary>Evidence</summary>{_lines(finding.evidence)}</details>")
    return f'<section class="{finding.severity}">{"".join(parts)}</section>'


def _plot(name: str, points: Curve) -> str:
    stride = len(points) // _MOST_POINTS + 1
    xs, ys = zip(*points[::stride], strict=True)
    first, last = min(xs), max(xs)
    low, high = min(0, *ys), max(0, *ys)
    vertices = []
    for x, y in zip(xs, ys, strict=True):
        svg_x = _LEFT + (x - first) / (last - first or 1) * (_RIGHT - _LEFT)
        svg_y = _BOTTOM - (y - low) / (high - low or 1) * (_BOTTOM - _TOP)
        vertices.append(f"{svg_x:.1f},{svg_y:.1f}")
    line = " ".join(vertices)
    ticks = [
        _Tick(high, x=_LEFT - 6, y=_TOP + 4, anchor="end"),
        _Tick(low, x=_LEFT - 6, y=_BOTTOM, anchor="end"),
        _Tick(first, x=_LEFT, y=_HEIGHT - 6, anchor="start"),
        _Tick(last, x=_RIGHT, y=_HEIGHT - 6, anchor="end"),
    ]
    return (
        f'<figure><figcaption>{_text(name)}</figcaption><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">'
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}"/><polyline points="{line}"/>'
        f"{''.join(tick.svg() for tick in ticks)}</svg></figure>"
    )
