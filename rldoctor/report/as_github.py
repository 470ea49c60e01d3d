"""GitHub Actions' workflow commands, which become annotations."""

from rldoctor.base.text.wording import printable
from rldoctor.model.report import Report

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice", "unknown": "notice"}


def _data(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


def render(report: Report) -> str:
    lines = []
    for each in report.findings:
        place = f"file={_property(each.location.file)},line={each.location.line}," if each.location else ""
        message = each.cause + (f"\nfix: {each.fix.summary}" if each.fix else "")
        lines.append(
            f"::{_COMMANDS[each.severity]} {place}title={_property(f'{each.id}: {each.title}')}::{_data(message)}"
        )
    return "".join(f"{line}\n" for line in [*lines, f"rldoctor: {_data(report.closing)}"])
