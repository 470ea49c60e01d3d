"""The findings in a Markdown report that rldoctor wrote, as written or as copied from the rendered page."""

import re
from dataclasses import replace
from typing import cast

from rldoctor.model.findings import Finding, Severity, advice
from rldoctor.readers.pasted.facts import Facts

_TITLE = "rldoctor report"
_FINDING = re.compile(r"(error|warning|unknown|info) ([a-z0-9]+(?:-[a-z0-9]+)*): (.+)")
_CLOSING = re.compile(r"No problems found|[\d,]+ problems?[.,]")


def read_own_report(lines: list[str]) -> list[Facts]:
    """Read the first such report. Its commands are left out, since anyone could have edited them."""
    if _TITLE not in lines:
        return []
    findings: list[Finding] = []
    for line in lines[lines.index(_TITLE) + 1 :]:
        if _CLOSING.match(line):
            return [Facts(["rldoctor's report"], findings=findings)]
        if line == _TITLE:
            break
        if heading := _FINDING.fullmatch(line):
            findings.append(Finding(cast(Severity, heading[1]), heading[3], "", id=heading[2]))
        elif findings:
            findings[-1] = _with_line(findings[-1], line)
    # It was cut short. With no finding before the cut, the rules must judge what is there.
    return [Facts(["rldoctor's report"], findings=findings or None)]


def _with_line(finding: Finding, line: str) -> Finding:
    if not finding.cause:
        return replace(finding, cause=line)
    if line.startswith("Also: "):
        symptom = Finding(finding.severity, line.removeprefix("Also: "), "", id=finding.id)
        return replace(finding, symptoms=(*finding.symptoms, symptom))
    if line.startswith("Fix: ") and not finding.fix:
        return replace(finding, fix=advice(f"the report says to {line.removeprefix('Fix: ')}"))
    return finding
