"""GitHub Actions' workflow commands, which become annotations."""

from rldoctor.base.text.wording import printable
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice", "unknown": "notice"}


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def render(report: Report) -> str:
    lines = [_annotation(finding) for finding in report.findings]
    lines.append(f"rldoctor: {_data(report.closing)}")
    return "\n".join(lines) + "\n"


def _annotation(finding: Finding) -> str:
    place = ""
    if finding.location:
        place = f"file={_property(finding.location.file)},line={finding.location.line},"
    message = finding.cause
    if finding.fix:
        message += f"\nfix: {finding.fix.summary}"
    title = _property(f"{finding.id}: {finding.title}")
    return f"::{_COMMANDS[finding.severity]} {place}title={title}::{_data(message)}"
