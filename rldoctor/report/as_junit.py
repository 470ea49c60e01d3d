"""JUnit XML, with a test for each matrix cell, or else for each finding and each item that is well."""

import re
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from rldoctor.base.text.wording import printable
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report

_Outcome = Literal["failure", "skipped"]
_OF_SEVERITY: dict[str, _Outcome] = {"error": "failure", "unknown": "skipped"}
_OF_STATUS: dict[str, _Outcome] = {"failed": "failure", "skipped": "skipped", "unknown": "skipped"}


@dataclass(frozen=True)
class _Test:
    name: str
    outcome: _Outcome | None = None  # None if it passed
    details: str = ""


def render(report: Report) -> str:
    tests = _tests(report) or [_Test("no findings")]
    outcomes = [test.outcome for test in tests]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name="rldoctor",
        tests=str(len(tests)),
        failures=str(outcomes.count("failure")),
        errors="0",
        skipped=str(outcomes.count("skipped")),
    )
    suite.extend([_element(test) for test in tests])
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True), "ascii") + "\n"


def _tests(report: Report) -> list[_Test]:
    if "cells" in report.fields:
        return [_Test(cell["name"], _OF_STATUS.get(cell["status"]), cell["reason"]) for cell in report.fields["cells"]]
    tests = [_Test(name) for name, state in report.checklist.items() if state is None]
    for finding in report.findings:
        tests.append(_of_finding(finding))
    return tests


def _of_finding(finding: Finding) -> _Test:
    details = [finding.cause, *finding.evidence]
    if finding.fix:
        details.append(f"fix: {finding.fix.summary}")
    return _Test(f"{finding.id}: {finding.title}", _OF_SEVERITY.get(finding.severity), "\n".join(details))


def _element(test: _Test) -> ElementTree.Element:
    element = ElementTree.Element("testcase", classname="rldoctor", name=_text(test.name))
    details = _text(test.details)
    if test.outcome:
        ElementTree.SubElement(element, test.outcome, message=details.partition("\n")[0]).text = details
    elif details:
        ElementTree.SubElement(element, "system-out").text = details
    return element


def _text(content: str) -> str:
    """Make text printable, and replace the two characters that XML can't hold, even escaped."""
    return re.sub("[\ufffe\uffff]", "?", printable(content))
