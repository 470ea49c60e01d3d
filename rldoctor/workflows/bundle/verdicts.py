"""Whether each step of the acceptance passed, from what its command left behind."""

from pathlib import Path
from xml.etree import ElementTree

from pydantic import BaseModel, ValidationError

from rldoctor.workflows.bundle.schedule import Output, Verdict


class _Finding(BaseModel):
    severity: str
    title: str


class _Run(BaseModel):
    steps_per_second: float


class _Report(BaseModel):
    """The fields of rldoctor's JSON reports that matter here. Each command fills its own."""

    findings: list[_Finding]
    verdict: str = ""
    runs: list[_Run] = []
    state: str = ""
    steps: int | None = None
    resumed_from: int | None = None


def _read(path: Path) -> _Report | None:
    try:
        return _Report.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _failure(output: Output) -> Verdict:
    report = _read(output.stdout)
    if report:
        for finding in report.findings:
            if finding.severity == "error":
                return Verdict("failed", finding.title)
    return Verdict("failed", output.ending)


def by_status(output: Output) -> Verdict:
    if output.status:
        return _failure(output)
    return Verdict("passed")


def of_bench(output: Output) -> Verdict:
    report = _read(output.stdout)
    if output.status or not report or not report.runs:
        return _failure(output)
    return Verdict("passed", f"{report.verdict}, {report.runs[0].steps_per_second:,.0f} steps a second")


def of_watch(output: Output, *, watch_report: Path, on_gpu: bool) -> Verdict:
    """Judge `watch` by its report. The command's own output is that of the training run which was watched."""
    report = _read(watch_report)
    if output.status or not report:
        return _failure(output)
    if on_gpu and report.state in ("unused", "held-idle"):
        return Verdict("failed", f"training on the GPU was called {report.state}")
    return Verdict("passed", report.state)


def of_resume(output: Output, *, first_report: Path) -> Verdict:
    first = _read(first_report)
    second = _read(output.stdout)
    if output.status or not second:
        return _failure(output)
    if not first or not first.steps:
        return Verdict("failed", "the watched run left nothing to resume")
    if second.resumed_from != first.steps:
        return Verdict(
            "failed", f"the run stopped at step {first.steps:,}, and went on from {second.resumed_from or 0:,}"
        )
    if (second.steps or 0) <= first.steps:
        return Verdict("failed", f"it resumed from step {first.steps:,}, and took no step")
    return Verdict("passed", f"from step {first.steps:,} to {second.steps:,}")


def of_gpu_tests(output: Output, *, junit: Path) -> Verdict:
    """Judge the tests by how many ran, since pytest also exits with 0 when it has skipped every test."""
    if output.status:
        return Verdict("failed", output.ending)
    cases = list(ElementTree.parse(junit).iter("testcase"))
    passed = sum(case.find("skipped") is None for case in cases)
    return Verdict("passed" if passed else "skipped", f"{passed} of the {len(cases)} tests could run here")


def of_collected_tests(output: Output) -> Verdict:
    if output.status:
        return Verdict("failed", output.ending)
    return Verdict("skipped", "they load, and need a GPU to run")
