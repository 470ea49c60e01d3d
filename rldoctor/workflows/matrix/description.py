"""The cells of a matrix as a report, or as a CI system's own matrix."""

import json
import re
from dataclasses import asdict

from rldoctor.base.text.wording import counted
from rldoctor.model.findings import Finding, Severity
from rldoctor.model.report import Report
from rldoctor.workflows.matrix.cells import Cell, Result


def grid(results: list[Result], heading: str, *, failures_are_errors: bool) -> Report:
    keys = (
        [key for key in results[0].values if len({r.values[key] for r in results}) > 1 or len(results) == 1]
        if results
        else []
    )
    reasons = {reason: number for number, reason in enumerate(dict.fromkeys(r.reason for r in results if r.reason), 1)}
    rows = [[*(r.values[key] for key in keys), r.status, f"({reasons[r.reason]})" if r.reason else ""] for r in results]
    of_failures: Severity = "error" if failures_are_errors else "info"
    findings = []
    for reason, number in reasons.items():
        cells = [r for r in results if r.reason == reason]
        status = cells[0].status
        severity = of_failures if status == "failed" else "unknown"
        title, names = f"({number}) {counted(len(cells), 'cell')}", tuple(cell.name for cell in cells)
        findings.append(Finding(severity, title, reason, evidence=names, id=f"cell-{status}"))
    statuses = [r.status for r in results]
    closing = ", ".join(f"{statuses.count(s)} {s}" for s in ("passed", "failed", "skipped", "unknown") if s in statuses)
    return Report(
        findings,
        [heading],
        fields={"cells": list(map(asdict, results))},
        tables=[[[*keys, "Status", "Why"], *rows]],
        closing=closing or "No cells.",
    )


def export(cells: list[Cell], results: list[Result], system: str) -> str:
    """The cells that are not known to fail, as a CI system's own matrix."""
    entries = []
    for cell, result in zip(cells, results, strict=True):
        if result.status != "failed":
            variant = next((pin.variant for pin in cell.pins if pin.variant), None)
            requirements = " ".join(
                f"{pin}+{variant}" if pin.variant and pin.version else str(pin) for pin in cell.pins
            )
            entries.append({**cell.values, "cell": cell.id, "requirements": requirements})
    if system == "github":
        return json.dumps({"include": entries}) + "\n"
    import yaml

    variables = [
        {re.sub(r"\W+", "_", key).strip("_").upper(): value for key, value in entry.items()} for entry in entries
    ]
    return yaml.safe_dump({".rldoctor-matrix": {"parallel": {"matrix": variables}}}, sort_keys=False)
