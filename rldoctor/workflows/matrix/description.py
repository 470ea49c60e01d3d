"""The cells of a matrix as a report, or as a CI system's own matrix."""

import json
import re
from dataclasses import asdict

from rldoctor.base.text.wording import counted
from rldoctor.model.findings import Finding, Severity
from rldoctor.model.report import Report
from rldoctor.workflows.matrix.cells import Cell, Result


def grid(results: list[Result], heading: str, *, failures_are_errors: bool) -> Report:
    keys = _keys_to_show(results)
    reasons: dict[str, int] = {}  # each is numbered, and the table refers to it by that number
    rows = []
    for result in results:
        reference = ""
        if result.reason:
            number = reasons.setdefault(result.reason, len(reasons) + 1)
            reference = f"({number})"
        values = [result.values[key] for key in keys]
        rows.append([*values, result.status, reference])
    of_failures: Severity = "error" if failures_are_errors else "info"
    findings = []
    for reason, number in reasons.items():
        cells = [result for result in results if result.reason == reason]
        status = cells[0].status
        severity = of_failures if status == "failed" else "unknown"
        title = f"({number}) {counted(len(cells), 'cell')}"
        names = tuple(cell.name for cell in cells)
        findings.append(Finding(severity, title, reason, evidence=names, id=f"cell-{status}"))
    return Report(
        findings,
        [heading],
        fields={"cells": list(map(asdict, results))},
        tables=[[[*keys, "Status", "Why"], *rows]],
        closing=_tally(results),
    )


def _keys_to_show(results: list[Result]) -> list[str]:
    """Return the keys whose values differ between the cells, or every key of a single cell."""
    if not results:
        return []
    keys = []
    for key in results[0].values:
        values = {result.values[key] for result in results}
        if len(values) > 1 or len(results) == 1:
            keys.append(key)
    return keys


def _tally(results: list[Result]) -> str:
    statuses = [result.status for result in results]
    counts = []
    for status in ("passed", "failed", "skipped", "unknown"):
        if status in statuses:
            counts.append(f"{statuses.count(status)} {status}")
    return ", ".join(counts) or "No cells."


def export(cells: list[Cell], results: list[Result], system: str) -> str:
    """Write the cells that are not known to fail as a CI system's own matrix."""
    entries = []
    for cell, result in zip(cells, results, strict=True):
        if result.status != "failed":
            entries.append({**cell.values, "cell": cell.id, "requirements": _requirements(cell)})
    if system == "github":
        return json.dumps({"include": entries}) + "\n"
    import yaml

    variables = []
    for entry in entries:
        variables.append({_variable_name(key): value for key, value in entry.items()})
    return yaml.safe_dump({".rldoctor-matrix": {"parallel": {"matrix": variables}}}, sort_keys=False)


def _requirements(cell: Cell) -> str:
    variant = cell.variant
    requirements = []
    for pin in cell.pins:
        if pin.variant and pin.version:
            requirements.append(f"{pin}+{variant}")
        else:
            requirements.append(str(pin))
    return " ".join(requirements)


def _variable_name(key: str) -> str:
    return re.sub(r"\W+", "_", key).strip("_").upper()
