"""One backend's bench as a record, and from that as JSON fields, as findings and as a table."""

from dataclasses import asdict, dataclass
from typing import Any

from rldoctor.model.findings import Finding, advice
from rldoctor.trainer.events import PARTS, DeviceOpened, LearningChecked, NumbersChecked, Scaling, Speed, Started
from rldoctor.workflows.training.launch import Transcript
from rldoctor.workflows.watch.figures import Figures

REPLAY_PLACES: dict[str | None, str] = {"device": "on the GPU", "host": "in main memory"}


@dataclass
class Run:
    agent: str
    backend: str | None
    verdict: str = "failed"
    device: str | None = None
    synthetic: bool = False  # the target was too old for the trainer
    opened: DeviceOpened | None = None
    started: Started | None = None
    numbers: NumbersChecked | None = None
    learning: LearningChecked | None = None
    speed: Speed = Speed(steps=0, updates=0, seconds=0, steps_per_second=0)  # noqa: RUF009 (it is frozen)
    scaling: Scaling | None = None
    nvml: Figures | None = None
    cpu_steps_per_second: float | None = None  # measured after a run on the GPU

    def take_in(self, transcript: Transcript, speeds: list[Speed]) -> None:
        """Keep a transcript's results. A run that broke off keeps its figures so far, the last of `speeds`."""
        self.opened = transcript.last(DeviceOpened)
        self.started = transcript.last(Started)
        self.numbers = transcript.last(NumbersChecked)
        self.learning = transcript.last(LearningChecked)
        final_speed = transcript.last(Speed)
        if final_speed:
            self.speed = final_speed
        elif speeds:
            self.speed = speeds[-1]
        self.scaling = transcript.last(Scaling)
        self.device = self.opened.device if self.opened else None

    def as_json(self) -> dict[str, Any]:
        opened = self.opened
        started = self.started
        document = {
            "agent": self.agent,
            "backend": self.backend,
            "device": self.device,
            "verdict": self.verdict,
            "device_name": opened and opened.name,
            "version": opened and opened.version,
            "precision": opened and opened.precision,
            "synthetic": self.synthetic,
            **asdict(self.speed),
            "numbers": self.numbers and asdict(self.numbers),
            "learning": self.learning and {**asdict(self.learning), "curve": _lists(self.learning.curve)},
            "scaling": self.scaling and _lists(self.scaling.points),
        }
        if started:
            document |= {"env": started.env, "envs": started.envs, "pixels": started.pixels, "layout": started.layout}
            document["replay_on"] = started.replay_on
        if self.device == "cuda":
            document |= {"nvml": self.nvml, "cpu_steps_per_second": self.cpu_steps_per_second}
        return document


def _lists(pairs: list[tuple[int, Any]]) -> list[list[Any]]:
    return [list(pair) for pair in pairs]


def failed_checks(run: Run) -> list[Finding]:
    numbers = run.numbers
    learning = run.learning
    findings = []
    where = f"{run.backend} on {run.opened and run.opened.name}"
    if numbers and not numbers.passed:
        fix = advice("suspect a mismatched CUDA library or a faulty card", "rldoctor check")
        cause = f"{where} differs from the reference: {numbers.differences()}."
        findings.append(Finding("error", "The numbers are wrong", cause, fix, id="numbers-wrong"))
    if learning and not learning.passed:
        value = f", and valued them at {learning.value:.2f}" if learning.value is not None else ""
        cause = (
            f"After {learning.updates:,} updates, {where} solved {learning.solved} of {learning.task}'s "
            f"{learning.starts} starts{value}."
        )
        fix = advice("try another --seed; if it fails again, run `rldoctor check`")
        findings.append(Finding("error", "The agent did not learn", cause, fix, id="learning-failed"))
    return findings


def results_table(runs: list[Run]) -> list[list[str]]:
    """Return a table with a column for each run, and no row that is empty in all."""
    header = [runs[0].agent]
    for run in runs:
        version = run.opened.version if run.opened else ""
        header.append(f"{run.backend or ''} {version}".strip())
    columns = [_column(run) for run in runs]
    rows = [header]
    for label in columns[0]:
        cells = [column[label] for column in columns]
        if any(cells):
            rows.append([label, *cells])
    return rows


def _column(run: Run) -> dict[str, str]:
    environment = ""
    if run.synthetic:
        environment = "synthetic batches"
    elif run.started:
        environment = f"{run.started.env} x{run.started.envs}"
    replay = ""
    if run.started and run.device == "cuda":
        replay = REPLAY_PLACES.get(run.started.replay_on, "")
    column = {
        "Device": run.opened.name if run.opened else "",
        "Precision": run.opened.precision if run.opened else "",
        "Environment": environment,
        "Replay": replay,
        "Right numbers": _passed(run.numbers),
        "Learning": _passed(run.learning),
        "Steps a second": f"{run.speed.steps_per_second:,.1f}",
    }
    split = run.speed.split
    for part in PARTS:
        column[f"  {part}"] = f"{split[part]:.0%}" if split else ""
    column["Verdict"] = run.verdict
    return column


def _passed(check: NumbersChecked | LearningChecked | None) -> str:
    if not check:
        return "not run"
    return "passed" if check.passed else "failed"
