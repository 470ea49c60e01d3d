"""`bench`: run the proof on each backend under NVML, and give a verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rldoctor.base.text.quantities import parse_steps
from rldoctor.hardware.sampling import Monitor
from rldoctor.model.findings import SEVERITIES, Finding, advice
from rldoctor.model.report import Report
from rldoctor.trainer.events import Event, Notice, Phase, Speed
from rldoctor.trainer.job import Job
from rldoctor.trainer.settings import PRESETS
from rldoctor.workflows.training.advice import bench_advice
from rldoctor.workflows.training.jobs import validated
from rldoctor.workflows.training.launch import Listener, run_job
from rldoctor.workflows.training.recorder import Curves, Recorder
from rldoctor.workflows.training.results import Run, failed_checks, results_table
from rldoctor.workflows.training.target_python import TargetPython, notices, softened
from rldoctor.workflows.watch import attribution, figures

VERDICTS = ("failed", "cpu-only", "gpu-unconfirmed", "gpu-proved")  # worst first
_CPU_COMPARISON_SECONDS = 3.0


def run_bench(
    python: str,
    say: Callable[[str], None],
    *,
    agent: str = "dqn",
    backend: str | None = None,
    device: str = "auto",
    precision: str = "fp32",
    env: str | None = None,
    steps: int | str | None = None,
    seed: int = 0,
    envs: int | None = None,
    goal_steps: int | str | None = None,
    require_gpu: bool = False,
) -> Report:
    """Run a bench for a caller that has no terminal. `say` is given a line for each phase and each notice."""

    def listen(event: Event) -> None:
        if isinstance(event, Phase):
            say(f"{event.backend}: {event.name}")
        elif isinstance(event, Notice):
            say(event.text)

    window = None if steps is None else parse_steps(steps, "steps")
    goal = None if goal_steps is None else parse_steps(goal_steps, "goal_steps")
    job = Job("bench", backend or "", agent, env, device=device, precision=precision, seed=seed, envs=envs)
    job = validated(replace(job, steps=window, prove=not window))
    return Proof(TargetPython(python, say), job, require_gpu, goal, listen=listen).report()


@dataclass
class Trial:
    """One backend's run, and what is to be said of it."""

    run: Run
    findings: list[Finding]
    curves: Curves = field(default_factory=dict)


@dataclass(frozen=True)
class Proof:
    target: TargetPython
    job: Job  # its backend is empty for the target's own choice
    require_gpu: bool = False
    goal: int | None = None
    patience: float = 120.0
    listen: Listener = lambda event: None

    def report(self) -> Report:
        backends = [self.job.backend] if self.job.backend else self.target.backends()
        trials = [self._trial(name) for name in backends or [""]]
        runs = [trial.run for trial in trials]
        verdict = min((run.verdict for run in runs), key=VERDICTS.index)
        findings: list[Finding] = []
        curves: Curves = {}
        tables = [results_table(runs)]
        for trial in trials:
            findings += trial.findings
            curves.update(trial.curves)
            if trial.run.nvml:
                tables.append(figures.describe(trial.run.nvml))
        return Report(
            sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity)),
            self.target.diagnosis.report().heading,
            fields={"verdict": verdict, "runs": [run.as_json() for run in runs]},
            tables=tables,
            curves=curves,
            closing=f"Verdict: {verdict}",
        )

    def _trial(self, backend: str) -> Trial:
        run = Run(self.job.agent, backend or None)
        lacking = self.target.lacks(backend)
        if lacking:
            return Trial(run, [lacking])
        run.synthetic = self.target.is_too_old(backend)
        env = self.job.env or PRESETS[self.job.agent].env
        helper_folders = [] if run.synthetic else self.target.helpers(env)
        job = replace(self.job, backend=backend, helper_folders=helper_folders)
        recorder = Recorder(Monitor(0.2), backend, self.listen)
        with recorder.monitor:
            recorder.monitor.take_baseline(1.0 if job.device != "cpu" else 0)
            transcript = run_job(self.target.python, job, recorder.hear, patience=self.patience, legacy=run.synthetic)
        run.take_in(transcript, recorder.speeds)

        findings = failed_checks(run)
        if transcript.failure:
            findings[:0] = self.target.why_it_failed(backend, transcript.failure, transcript.output)
            if transcript.failure.kind == "gpu-unavailable":
                run.verdict = "cpu-only"
                run.device = "cpu"
        elif not findings:
            if run.device == "cpu":
                findings += self._on_cpu(run, backend)
            else:
                findings += self._on_gpu(run, job, recorder)
            if run.verdict != "failed":
                findings += bench_advice(run, self.goal, self.target.snapshot.host.hosted)
        findings += notices(transcript)
        if run.synthetic:
            cause = (
                f"This {backend} or its Python is too old for the trainer, so the Nature network was timed on "
                "synthetic batches. Steps are four for each update; no game was played."
            )
            findings.append(Finding("info", "The proof is synthetic", cause, id="synthetic-proof"))
        return Trial(run, findings, recorder.curves(run))

    def _on_cpu(self, run: Run, backend: str) -> list[Finding]:
        """Give the verdict on a run that used the CPU, and return the reasons that are worth telling."""
        run.verdict = "cpu-only"
        reasons = self.target.why_no_gpu(backend)
        if not self.require_gpu:
            if self.job.device != "auto" or not self._has_card():
                return []
            return softened(finding for finding in reasons if finding.id != "no-gpu")
        cause = f"{backend} found no usable GPU, and one is required."
        fallback = Finding("error", "The run used the CPU", cause, id="gpu-unavailable")
        return [replace(finding, severity="error") for finding in reasons] or [fallback]

    def _has_card(self) -> bool:
        return any(finding.costs_gpu and finding.severity != "info" for finding in self.target.diagnosis.findings)

    def _on_gpu(self, run: Run, job: Job, recorder: Recorder) -> list[Finding]:
        usage = recorder.usage(run.opened.uuid if run.opened else None)
        run.nvml = usage.figures
        run.verdict, findings = gpu_verdict(usage, recorder.monitor.error, job.backend)
        if job.prove and run.verdict != "failed":
            self.listen(Phase("the same on the CPU", job.backend))
            again = replace(job, device="cpu", precision=None, prove=False, steps=None, seconds=_CPU_COMPARISON_SECONDS)
            on_cpu = run_job(self.target.python, again, lambda _: None, patience=self.patience, legacy=run.synthetic)
            speed = on_cpu.last(Speed)
            if speed:
                run.cpu_steps_per_second = speed.steps_per_second
        return findings


class Judgement(NamedTuple):
    verdict: str
    findings: list[Finding]


def gpu_verdict(usage: attribution.Usage, nvml_error: str | None, backend: str) -> Judgement:
    """Judge a run that the framework says was on the GPU."""
    if usage.state == "ours":
        return Judgement("gpu-proved", [])
    claim = f"{backend} says that it used the GPU, but {usage.reason}"
    if usage.state == "absent":
        fix = advice("see which card it takes, and whether a driver in between forwards its calls", "rldoctor check")
        finding = Finding("error", "NVML contradicts the framework", f"{claim}.", fix, id="gpu-idle")
        return Judgement("failed", [finding])
    cause = f"{claim} ({nvml_error})." if nvml_error else f"{claim}."
    finding = Finding("unknown", "NVML cannot confirm the GPU's work", cause, id="gpu-unconfirmed")
    return Judgement("gpu-unconfirmed", [finding])
