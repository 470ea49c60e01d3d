"""Markdown for a bug report, without user names, host names or tokens."""

import re
from collections.abc import Sequence

from rldoctor.base.text.secrets import anonymous
from rldoctor.base.text.wording import printable
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report, Table
from rldoctor.report.environment import machine_lines, package_lines

_STATES = {None: "ok", "error": "**error**", "warning": "warning", "unknown": "unknown"}


def render(report: Report) -> str:
    parts = ["## rldoctor report", *map(_text, report.heading)]
    if report.snapshot:
        parts += [_block(machine_lines(report.snapshot)), _block(package_lines(report.snapshot, report.findings))]
    parts.append("\n".join(f"- {_text(name)}: {_STATES[state]}" for name, state in report.checklist.items()))
    for rows in report.tables:
        parts.append(_table(rows))
    for finding in report.findings:
        parts += _finding(finding)
    parts.append(_text(report.closing))
    return "\n\n".join(part for part in parts if part) + "\n"


def _finding(finding: Finding) -> list[str]:
    place = f" ({finding.location.file}:{finding.location.line})" if finding.location else ""
    parts = [
        f"### {finding.severity} `{finding.id}`: {_text(finding.title)}",
        _text(finding.cause + place),
        "\n".join(f"- Also: {_text(symptom.title)}" for symptom in finding.symptoms),
        _block(finding.evidence),
    ]
    if finding.fix:
        parts += [f"Fix: {_text(finding.fix.summary)}", _block(finding.fix.commands)]
    return parts


def escaped(content: str) -> str:
    """Return the text on one line, with nothing that Markdown or GitHub would act on."""
    return re.sub(r"([\\`*_\[\]<>|&~#@!$])", r"\\\1", " ".join(printable(content).split()))


def _text(content: str) -> str:
    return escaped(anonymous(content))


def _block(lines: Sequence[str]) -> str:
    if not lines:
        return ""
    content = printable(anonymous("\n".join(lines)))
    longest_run = max(len(run) for run in re.findall("`*", content))
    fence = "`" * max(3, longest_run + 1)  # no backticks in the content may close it
    return f"{fence}text\n{content}\n{fence}"


def _table(rows: Table) -> str:
    lines = [f"| {' | '.join(map(_text, row))} |" for row in rows]
    return "\n".join([lines[0], "|" + " --- |" * len(rows[0]), *lines[1:]])
