"""Findings about a described machine, where a release that no file pins can only be assumed."""

from dataclasses import replace

from rldoctor.base.text.wording import listed
from rldoctor.model.findings import Finding
from rldoctor.registry.rules import Case


def hedged(finding: Finding, case: Case) -> Finding:
    """Make a finding that rests on an assumed release a warning at most, and say what was assumed."""
    assumed = []
    for name in finding.packages:
        distribution = case.packages.by_name.get(name)
        if distribution and distribution.assumed:
            assumed.append(distribution.name)
    if not assumed or finding.severity not in ("error", "warning"):
        return finding
    if len(assumed) == 1:
        note = f" {listed(assumed)} is not pinned, so its newest release is assumed."
    else:
        note = f" {listed(assumed)} are not pinned, so the newest are assumed."
    return replace(finding, severity="warning", cause=finding.cause + note)
