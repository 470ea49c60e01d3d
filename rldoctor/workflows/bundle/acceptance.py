"""`accept`: every proof that rldoctor has of a machine, within a time limit, with the results in one archive."""

import contextlib
import io
import json
import os
import signal
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.wording import listed, sentence
from rldoctor.base.text.writing import check_destination, write_bytes
from rldoctor.diagnose.diagnosis import Criteria, examine
from rldoctor.hardware.sampling import Monitor
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report
from rldoctor.model.snapshot import Interpreter
from rldoctor.workflows.bundle import layout, steps
from rldoctor.workflows.bundle.schedule import StepResult, run_steps, skipped

FORMAT = 1  # of summary.json, and of the archive around it
_TRACE_INTERVAL = 0.25
_SECONDS_TO_CLOSE = 15  # for ending a step, writing the archive and removing a bundle's files


@dataclass(frozen=True)
class Request:
    python: str
    archive: Path
    deadline: float
    device: str = "auto"
    only: Sequence[str] = ()


def accept(request: Request, say: Callable[[str], None]) -> Report:
    names = _chosen_steps(request.only)
    if request.device not in ("auto", "cuda", "cpu"):
        raise UsageError(f"--device must be auto, cuda or cpu, not {request.device!r}")
    _check_archive(request.archive)
    diagnosis = examine(request.python, Criteria(static=True))
    target = diagnosis.snapshot.interpreter
    driver = diagnosis.snapshot.driver
    _check_fit(target)
    # A driver that is there and does not work must fail the acceptance, and not turn it into a rehearsal.
    has_driver = driver.nvml != "absent" or bool(driver.gpus)
    on_gpu = request.device == "cuda" or (request.device == "auto" and has_driver)
    with (
        _interrupted_only_once(),
        tempfile.TemporaryDirectory(prefix="rldoctor-accept-", ignore_cleanup_errors=True) as scratch,
    ):
        results = Path(scratch, "acceptance")
        results.mkdir()
        backends = list(dict.fromkeys(build.framework for build in diagnosis.snapshot.builds))
        is_ours = os.path.realpath(target.prefix) == os.path.realpath(sys.prefix)
        plan = steps.Acceptance(request.python, backends, on_gpu, is_ours, results, Path(scratch)).plan(names)
        with Monitor(_TRACE_INTERVAL) as monitor:
            monitor.take_baseline(1.0)
            done = run_steps(plan, results, request.deadline - _SECONDS_TO_CLOSE, say)
        done.append(_save_trace(monitor, results / "nvml-trace.jsonl", on_gpu))
        report = _report(done, request.archive, on_gpu)
        report.heading = diagnosis.report().heading
        _save_archive(report, results, request.archive)
    return report


def default_archive() -> Path:
    """Return a name for the archive, from the time and the process id.

    The process id keeps apart the nodes of a job array, which start together in one shared folder.
    """
    return Path(f"rldoctor-acceptance-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.tar.gz")


@contextlib.contextmanager
def _interrupted_only_once() -> Iterator[None]:
    """Let the first signal interrupt the block, and ignore any that follow.

    A scheduler's signal comes twice, directly and through a bundle's launcher. The second would cost the archive.
    """
    numbers = [number for number in signal.Signals if signal.getsignal(number) is signal.default_int_handler]

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)


def _chosen_steps(only: Sequence[str]) -> list[str]:
    names = []
    for value in only:
        names += [name.strip() for name in value.split(",")]
    for name in names:
        if name not in steps.NAMES:
            raise UsageError(f"there is no step {name!r}; choose from {', '.join(steps.NAMES)}")
    if "resume" in names:
        names.append("watch")  # whose run it resumes
    return names or list(steps.NAMES)


def _check_archive(path: Path) -> None:
    check_destination(path)
    if path.is_file() and path.stat().st_size:
        raise UsageError(f"{path} exists, and an acceptance replaces nothing; name another file")


def _check_fit(target: Interpreter) -> None:
    bundle = layout.unpacked_bundle()
    if bundle and not target.version.startswith(f"{bundle.manifest.python}."):
        raise UsageError(
            f"this bundle is for Python {bundle.manifest.python}, and {target.executable} is {target.version}"
        )


def _save_trace(monitor: Monitor, path: Path, on_gpu: bool) -> StepResult:
    path.write_text("".join(f"{json.dumps(asdict(reading))}\n" for reading in monitor.readings), encoding="utf-8")
    if monitor.readings and not monitor.error:
        return StepResult("nvml-trace", "passed", f"{len(monitor.readings):,} readings")
    why = f"NVML is not working ({monitor.error or 'it gave no answer'})"
    if on_gpu:
        return StepResult("nvml-trace", "failed", why)
    return skipped("nvml-trace", why)


def _report(done: list[StepResult], archive: Path, on_gpu: bool) -> Report:
    failed = [step for step in done if step.status == "failed"]
    findings = []
    for step in failed:
        title = f"The step {step.name} failed"
        findings.append(Finding("error", title, _as_sentence(step.note), id="acceptance-step-failed"))
    rows = []
    for step in done:
        if step.status == "skipped":
            title = f"The step {step.name} was skipped"
            findings.append(Finding("unknown", title, _as_sentence(step.note), id="acceptance-step-skipped"))
        seconds = f"{step.seconds:.0f}" if step.started else ""
        rows.append([step.name, step.status, seconds, step.note])
    if failed:
        outcome = f"Failed: {listed(step.name for step in failed)}."
    else:
        outcome = "No step failed."
    if not on_gpu:
        outcome += " This ran on the CPU, and proves nothing about a GPU."
    return Report(
        findings,
        fields={"archive": str(archive), "device": "cuda" if on_gpu else "cpu", "steps": list(map(asdict, done))},
        tables=[[["Step", "Result", "Seconds", "Note"], *rows]],
        closing=f"{outcome} The results are in {archive}",
    )


def _as_sentence(note: str) -> str:
    return f"{sentence(note).rstrip('.')}."


def _save_archive(report: Report, results: Path, path: Path) -> None:
    bundle = layout.unpacked_bundle()
    summary = {"format": FORMAT, **report.as_json(), "bundle": bundle and asdict(bundle.manifest)}
    (results / "summary.json").write_text(json.dumps(summary, indent=1), encoding="utf-8")
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        archive.add(results, results.name)
    write_bytes(path, content.getvalue())
