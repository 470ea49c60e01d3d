"""SARIF 2.1.0, for code-scanning dashboards."""

import json
import re
from urllib.parse import quote

from rldoctor import __version__
from rldoctor.base.text.wording import printable
from rldoctor.model.findings import Finding, Location
from rldoctor.model.report import Report
from rldoctor.registry.catalogue import meanings
from rldoctor.report.as_markdown import escaped

_LEVELS = {"error": "error", "warning": "warning", "info": "note", "unknown": "note"}
_PROBLEM_SEVERITIES = {"error": "error", "warning": "warning", "info": "recommendation", "unknown": "recommendation"}
_LONGEST_DESCRIPTION = 1000  # GitHub's limit is 1,024 characters


def render(report: Report) -> str:
    first_of_each: dict[str, Finding] = {}
    for finding in report.findings:
        first_of_each.setdefault(finding.id, finding)
    ids = list(first_of_each)
    rules = [_rule(finding) for finding in first_of_each.values()]
    results = [_result(finding, ids.index(finding.id)) for finding in report.findings]
    driver = {"name": "rldoctor", "version": __version__, "rules": rules}
    run = {"tool": {"driver": driver}, "results": results}
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def _rule(finding: Finding) -> dict[str, object]:
    """Describe the kind of fault. A log's signature has no description apart from what its finding says."""
    meaning = " ".join(printable(meanings().get(finding.id) or f"{finding.title}. {finding.cause}").split())
    cure = f"Each alert names its own cure, and `rldoctor explain {finding.id}` prints this description."
    as_markdown = meaning if finding.id in meanings() else escaped(meaning)
    return {
        "id": finding.id,
        "name": finding.id.title().replace("-", ""),
        "shortDescription": {"text": meaning.partition(". ")[0].rstrip(".")[:_LONGEST_DESCRIPTION]},
        "fullDescription": {"text": meaning[:_LONGEST_DESCRIPTION]},
        "help": {"text": f"{meaning}\n\n{cure}", "markdown": f"{as_markdown}\n\n{cure}"},
        "defaultConfiguration": {"level": _LEVELS[finding.severity]},
        "properties": {"problem.severity": _PROBLEM_SEVERITIES[finding.severity]},
    }


def _result(finding: Finding, rule_index: int) -> dict[str, object]:
    lines = [f"{finding.title}. {finding.cause}"]
    if finding.fix:
        lines = [f"{lines[0]} Fix: {finding.fix.summary}", *finding.fix.commands]
    place = finding.location or Location(".", 1)  # GitHub drops a result that has none
    where = {
        "artifactLocation": {"uri": quote(place.file.replace("\\", "/"), errors="replace")},
        "region": {"startLine": max(place.line, 1)},
    }
    return {
        "ruleId": finding.id,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.severity],
        "message": {"text": re.sub(r"([\[\]])", r"\\\1", "\n".join(lines))},  # brackets would make a link
        "locations": [{"physicalLocation": where}],
    }
