"""The result of any command: findings, and the figures that belong to that command."""

from dataclasses import dataclass, field, replace
from typing import Any

from rldoctor.base.text.secrets import Censor
from rldoctor.model.findings import Finding, Severity
from rldoctor.model.snapshot import Snapshot

SCHEMA = 1
Table = list[list[str]]  # rows of cells; the first row is the header
Curve = list[tuple[float, float]]  # points, as x and y


@dataclass
class Report:
    findings: list[Finding]
    heading: list[str] = field(default_factory=list)  # what was examined
    checklist: dict[str, Severity | None] = field(default_factory=dict)  # None where all is well
    fields: dict[str, Any] = field(default_factory=dict)  # added to the JSON document
    tables: list[Table] = field(default_factory=list)
    curves: dict[str, Curve] = field(default_factory=dict)
    closing: str = ""
    snapshot: Snapshot | None = None  # the facts behind the findings, from which a bug report describes the machine

    @property
    def ok(self) -> bool:
        """A report is ok if none of its findings is an error."""
        return not any(finding.severity == "error" for finding in self.findings)

    def censored(self) -> "Report":
        """Give the report without its secrets. Every way in which one leaves rldoctor goes through here."""
        public: Report = Censor().everything_in(replace(self, snapshot=None, curves={}))
        return replace(public, snapshot=self.snapshot, curves=self.curves)

    def as_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "findings": [finding.as_json() for finding in self.findings], **self.fields}
