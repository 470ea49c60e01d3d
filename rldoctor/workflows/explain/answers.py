"""The answer to `rldoctor explain`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import BinaryIO

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.diagnosis import Diagnosis, diagnose_log, summary
from rldoctor.model.findings import Finding, advice
from rldoctor.model.report import Report
from rldoctor.readers.failures.logs import pieces
from rldoctor.readers.pasted.described import described_snapshot
from rldoctor.readers.pasted.excerpts import Excerpts
from rldoctor.readers.pasted.facts import Facts
from rldoctor.readers.pasted.reading import read_report
from rldoctor.registry.catalogue import signatures
from rldoctor.workflows.explain import description
from rldoctor.workflows.explain.reports import judge_report, limits

_OPENING_PIECES = 2
_NO_FAULT_SHOWN = "The report proves no fault, and it can't rule one out."
_RESTATES_A_REPORT = "torch-cuda-unavailable"  # it matches `Is CUDA available: False`, which the rules judge better
_JAX_SAYS_WHY = "jax-cpu-only"  # jax's own words, where the report shows only that it has no GPU
NOT_RECOGNISED = Finding(
    "unknown",
    "This log was not recognised",
    "None of the known errors appears in it. That does not mean that it is harmless.",
    advice(
        "examine the environment that it came from, and attach the report if you ask for help",
        "rldoctor check --format markdown",
    ),
    id="log-not-recognised",
)


def explain_in_environment(stream: BinaryIO, diagnosis: Diagnosis) -> Report:
    """Explain a log by the real environment, which outranks any report in the text."""
    findings = _settled(diagnose_log(pieces(stream), diagnosis.snapshot), diagnosis.findings)
    return Report(findings, diagnosis.report().heading, snapshot=diagnosis.snapshot)


def explain_pasted(stream: BinaryIO) -> Report:
    """Explain a log, an environment report, or both, in one pass over the stream."""
    excerpts = Excerpts()
    rest = excerpts.keep_from(pieces(stream))
    opening = list(islice(rest, _OPENING_PIECES))
    start = excerpts.text
    facts = read_report(start)  # a report near the start gives the traceback's packages their versions
    of_log = diagnose_log(chain(opening, rest), described_snapshot(facts) if facts else None)
    if excerpts.text != start:
        facts = read_report(excerpts.text)
    if facts:
        return _with_report(of_log, facts)
    return Report(of_log or [NOT_RECOGNISED])


def _with_report(of_log: list[Finding], facts: Facts) -> Report:
    snapshot = described_snapshot(facts)
    if "torch" in facts.sees_gpu:
        of_log = [finding for finding in of_log if finding.id != _RESTATES_A_REPORT]
    of_report = judge_report(facts, snapshot)
    if any(finding.id == _JAX_SAYS_WHY for finding in of_log):
        of_report = [fault for fault in of_report if (fault.id, fault.packages) != ("gpu-not-seen", ("jax",))]
    findings = _joined(of_log, of_report)
    findings.sort(key=lambda finding: not _is_problem(finding))
    findings.append(limits(facts, snapshot))
    closing = summary(findings) if any(map(_is_problem, findings)) else _NO_FAULT_SHOWN
    fields = {"report": description.as_json(facts, snapshot)}
    return Report(findings, description.heading(facts, snapshot), fields=fields, closing=closing)


def _settled(of_log: list[Finding], diagnosis: Sequence[Finding]) -> list[Finding]:
    logged = [_ruling_out(finding) for finding in of_log]
    problems = [finding for finding in diagnosis if _is_problem(finding)]
    findings = _joined(logged, problems)
    if not of_log:
        findings.append(NOT_RECOGNISED)
    return findings


def _joined(of_log: list[Finding], of_machine: list[Finding]) -> list[Finding]:
    """Merge the two lists. A fault that the log points to comes first, and stands in for the log's own finding."""
    confirmed = []
    for fault in of_machine:
        if any(_confirms(fault, logged) for logged in of_log):
            confirmed.append(fault)
    unconfirmed = []
    for logged in of_log:
        if not any(_confirms(fault, logged) for fault in confirmed):
            unconfirmed.append(logged)
    other_faults = [fault for fault in of_machine if fault not in confirmed]
    return [*confirmed, *unconfirmed, *other_faults]


def _is_problem(finding: Finding) -> bool:
    return finding.severity in ("error", "warning")


def _confirms(fault: Finding, logged: Finding) -> bool:
    suspected = {logged.id, *_suspected_rules(logged).values()}
    return _is_problem(fault) and any(finding.id in suspected for finding in (fault, *fault.symptoms))


def _suspected_rules(logged: Finding) -> dict[int, str]:
    """Map the number of each cause that the finding lists to the rule that would detect it."""
    for signature in signatures():
        if signature.id == logged.id:
            numbered = enumerate(signature.candidates, 1)
            return {number: candidate.finding for number, candidate in numbered if candidate.finding}
    return {}


def _ruling_out(logged: Finding) -> Finding:
    """Add the causes that were ruled out. The result is shown only if no suspected rule found anything."""
    ruled_out = listed((f"({number}) {rule}" for number, rule in _suspected_rules(logged).items()), 20)
    if not ruled_out:
        return logged
    return replace(logged, cause=f"{logged.cause} This environment shows no sign of {ruled_out}.")
