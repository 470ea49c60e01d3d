"""Findings about a described machine, where a release that no file pins can only be assumed."""

from dataclasses import replace

from rldoctor.base.text.wording import listed
from rldoctor.model.findings import Finding
from rldoctor.registry.rules import Case


def hedged(finding: Finding, case: Case) -> Finding:
    """Make a finding that rests on an assumed release a warning at most, and say what was assumed."""
    involved = (case.packages.by_name.get(name) for name in finding.packages)
    assumed = [each.name for each in involved if each and each.assumed]
    if not assumed or finding.severity not in ("error", "warning"):
        return finding
    guess = "is not pinned, so its newest release is" if len(assumed) == 1 else "are not pinned, so the newest are"
    note = f" {listed(assumed)} {guess} assumed."
    return replace(finding, severity="warning", cause=finding.cause + note)
