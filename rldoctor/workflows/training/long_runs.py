"""`train` and `play`."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.wording import counted
from rldoctor.base.text.writing import check_destination
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report
from rldoctor.trainer import errors as trainer_errors
from rldoctor.trainer import run_folder
from rldoctor.trainer.events import (
    DeviceOpened,
    Episode,
    Evaluation,
    Event,
    NewestCheckpoint,
    Notice,
    Progress,
    Recorded,
    Started,
    Stopped,
)
from rldoctor.trainer.job import Job
from rldoctor.trainer.manifest import Manifest, read_manifest
from rldoctor.trainer.settings import PRESETS
from rldoctor.workflows.training.advice import will_be_wiped, will_not_fit
from rldoctor.workflows.training.helpers import FFMPEG, PYGAME, SAFETENSORS, Helper
from rldoctor.workflows.training.launch import Listener, Transcript, run_job
from rldoctor.workflows.training.results import REPLAY_PLACES
from rldoctor.workflows.training.target_python import TargetPython, notices

_CLOSINGS = {
    "finished": "Finished.",
    "time-limit": "Stopped for the time limit. The same command resumes.",
    "interrupted": "Interrupted. The same command resumes.",
    "failed": "The run failed.",
}
_UPDATES_BEFORE_A_FORECAST = 100


def saved_run(folder: Path) -> Manifest | None:
    """Read the newest sound manifest in a run's folder, for defaults. The trainer verifies the rest."""
    for checkpoint in run_folder.checkpoints_in(folder):
        manifest = read_manifest(checkpoint)
        if manifest:
            return manifest
    return None


def video_path(folder: Path, named: Path | None) -> Path:
    """Choose where a video goes, before any work is done. Only a video of our own is replaced."""
    if named:
        try:
            run_folder.require_ours(named, run_folder.is_our_video)
        except trainer_errors.UsageError as error:
            raise UsageError(str(error)) from error
    beside = folder if os.access(folder, os.W_OK) else Path()
    path = named or run_folder.path_for(beside / run_folder.VIDEO, run_folder.is_our_video)
    check_destination(path)
    return path.absolute()


@dataclass(frozen=True)
class _Attempt:
    backend: str
    transcript: Transcript
    findings: list[Finding]

    @property
    def stopped(self) -> str:
        stopped = self.transcript.last(Stopped)
        if stopped and not self.transcript.failure:
            return stopped.reason
        return "failed"


def _usual_backend(target: TargetPython, saved: Manifest | None) -> str:
    """Return the saved run's backend if the target has it, or else the target's first, or "" if it has none."""
    if saved and target.packages.find(saved.backend):
        return saved.backend
    backends = target.backends()
    return backends[0] if backends else ""


def _attempt(target: TargetPython, job: Job, listen: Listener, patience: float, helpers: list[Helper]) -> _Attempt:
    saved = saved_run(Path(job.output))
    backend = job.backend or _usual_backend(target, saved)
    lacking = target.lacks(backend)
    if lacking:
        return _Attempt(backend, Transcript(), [lacking])
    if target.is_too_old(backend):
        raise UsageError("the trainer needs Python 3.9 with torch 2.0, jax 0.4.13 or TensorFlow 2.8, or later ones")
    env = job.env or (saved.env if saved else PRESETS[job.agent].env)
    job = replace(job, backend=backend, helper_folders=target.helpers(env, SAFETENSORS, *helpers))
    transcript = run_job(target.python, job, listen, patience=patience)
    causes = []
    if transcript.failure:
        causes = target.why_it_failed(backend, transcript.failure, transcript.output)
    return _Attempt(backend, transcript, [*causes, *notices(transcript)])


@dataclass(frozen=True)
class Training:
    """What `train` adds to its JSON report, besides the evaluations."""

    agent: str
    backend: str
    env: str | None
    device: str | None
    device_name: str | None
    replay_on: str | None
    precision: str | None
    layout: str | None
    steps: int
    updates: int
    steps_per_second: float
    resumed_from: int | None
    checkpoint: str | None
    stopped: str


def train(target: TargetPython, job: Job, listen: Listener, patience: float, warnings: list[Finding]) -> Report:
    try:
        os.makedirs(job.output, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {job.output}: {error.strerror}") from error
    check_destination(run_folder.path_for(Path(job.output, run_folder.METRICS)))
    hosted = target.snapshot.host.hosted
    returns: list[tuple[float, float]] = []
    evaluations: list[Evaluation] = []

    def warn(findings: list[Finding]) -> None:
        for finding in findings:
            if not any(warning.id == finding.id for warning in warnings):
                warnings.append(finding)
                listen(Notice(f"{finding.title}. {finding.cause}"))

    def hear(event: Event) -> None:
        if isinstance(event, Episode):
            returns.append((event.steps, event.score))
        elif isinstance(event, Evaluation):
            evaluations.append(event)
        elif isinstance(event, Progress) and not job.deadline:
            warn(list(will_not_fit(_seconds_left(event), hosted)))
        listen(event)

    warn(list(will_be_wiped(job.output, hosted)))
    attempt = _attempt(target, job, hear, patience, [])
    training = _training(job.agent, attempt)
    scores = [{"steps": evaluation.steps, "return": evaluation.score} for evaluation in evaluations]
    return Report(
        [*attempt.findings, *warnings],
        target.diagnosis.report().heading,
        fields={**asdict(training), "evaluations": scores},
        tables=[_training_table(training, evaluations)],
        curves={"Return, by step": returns},
        closing=_CLOSINGS[training.stopped],
    )


def _seconds_left(progress: Progress) -> float:
    """Estimate the seconds that the run still needs, or return 0 while the speed is not yet known."""
    if progress.updates <= _UPDATES_BEFORE_A_FORECAST or not progress.total or not progress.steps_per_second:
        return 0
    return (progress.total - progress.steps) / progress.steps_per_second


def _training(agent: str, attempt: _Attempt) -> Training:
    last = attempt.transcript.last
    opened = last(DeviceOpened)
    started = last(Started)
    checkpoint = last(NewestCheckpoint)
    progress = last(Progress) or Progress(steps=0)
    return Training(
        agent=agent,
        backend=attempt.backend,
        env=started.env if started else None,
        device=opened.device if opened else None,
        device_name=opened.name if opened else None,
        replay_on=started.replay_on if started else None,
        precision=opened.precision if opened else None,
        layout=started.layout if started else None,
        steps=max(progress.steps, checkpoint.steps if checkpoint else 0),
        updates=progress.updates,
        steps_per_second=progress.steps_per_second or 0,
        resumed_from=started.resumed_from if started else None,
        checkpoint=checkpoint.path if checkpoint else None,
        stopped=attempt.stopped,
    )


def _training_table(training: Training, evaluations: list[Evaluation]) -> list[list[str]]:
    resumed = f", resumed from {training.resumed_from:,}" if training.resumed_from else ""
    rows = {
        "Device": training.device_name,
        "Replay": REPLAY_PLACES.get(training.replay_on) if training.device == "cuda" else None,
        "Steps": f"{training.steps:,}{resumed}",
        "Steps a second": f"{training.steps_per_second:,.1f}",
        "Precision": training.precision,
        "Last evaluation": f"{evaluations[-1].score:,.1f}" if evaluations else None,
        "Checkpoint": training.checkpoint,
    }
    table = [[training.agent, f"{training.env or ''} with {training.backend}"]]
    for label, text in rows.items():
        if text:
            table.append([label, text])
    return table


def play(target: TargetPython, job: Job, listen: Listener, patience: float) -> Report:
    returns: list[float] = []

    def hear(event: Event) -> None:
        if isinstance(event, Episode):
            returns.append(event.score)
        listen(event)

    helpers = []
    if job.window or job.video:
        helpers.append(PYGAME)  # Gymnasium's own environments draw with it
    if job.video:
        helpers.append(FFMPEG)
    attempt = _attempt(target, job, hear, patience, helpers)
    started = attempt.transcript.last(Started)
    checkpoint = attempt.transcript.last(NewestCheckpoint)
    video = attempt.transcript.last(Recorded)
    fields = {
        "agent": started and started.agent,
        "env": started and started.env,
        "checkpoint": checkpoint and checkpoint.path,
        "steps": checkpoint and checkpoint.steps,
        "backend": attempt.backend,
        "returns": returns,
        "video": video and video.path,
    }
    report = Report(attempt.findings, [checkpoint.path if checkpoint else job.output], fields=fields)
    if returns:
        table = [["Episode", "Return"]]
        for number, score in enumerate(returns, 1):
            table.append([str(number), f"{score:,.1f}"])
        report.tables = [table]
        report.closing = f"Mean return {sum(returns) / len(returns):,.1f} over {counted(len(returns), 'episode')}."
    if video:
        report.closing += f" Video: {video.path}"
    return report
