"""What a target can run, and why a job failed in it."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from rldoctor.base.errors import UsageError
from rldoctor.base.text.wording import sentence
from rldoctor.diagnose.diagnosis import Criteria, Diagnosis, examine, judge
from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, advice
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import FRAMEWORKS
from rldoctor.readers.failures.log_findings import read_log
from rldoctor.trainer.events import Failed
from rldoctor.workflows.training.helpers import Helper, helper_folders, needed_for
from rldoctor.workflows.training.launch import Transcript

_OLDEST = {"python": (3, 9), "torch": (2, 0), "jax": (0, 4, 13), "tensorflow": (2, 8)}
_FAILURES = {
    "environment-failed": ("The environment failed", "run it with --envs 1 to have it restarted when it fails"),
    "loss-not-finite": ("A number is NaN or infinite", None),
    "out-of-memory": ("There is not enough memory", "free some, or lower replay_capacity or --envs"),
    "numbers-wrong": ("The GPU computes wrong numbers", "suspect a mismatched CUDA library or a faulty card"),
    "run-hung": ("The run hung", "if it is only slow, raise --timeout"),
    "checkpoint-failed": ("The checkpoint could not be written", "make room there; the last good checkpoint is kept"),
    "gpu-unavailable": ("There is no usable GPU", None),
}


class TargetPython:
    """The interpreter that a job is to run in."""

    def __init__(self, python: str, say: Callable[[str], None]) -> None:
        self.python = python
        self._say = say
        self.diagnosis: Diagnosis = examine(python, Criteria(static=True))
        self.snapshot = self.diagnosis.snapshot
        self.packages = Packages.of(self.snapshot)
        if numbers(self.snapshot.interpreter.version) < (3, 5):
            raise UsageError(f"{python} is Python {self.snapshot.interpreter.version}, which is too old to train with")
        if self.snapshot.unfinished_repair:
            say("a repair of this environment was interrupted; `rldoctor undo` restores it")

    def backends(self) -> list[str]:
        """List the frameworks that its RL libraries train with, or else all that it has."""
        installed = [name for name in FRAMEWORKS if self.packages.find(name)]
        return [name for name in installed if name in self.packages.trainers] or installed

    def is_too_old(self, backend: str) -> bool:
        found = self.packages.find(backend)
        old_python = numbers(self.snapshot.interpreter.version) < _OLDEST["python"]
        return old_python or (found is not None and numbers(found.version) < _OLDEST[backend])

    def lacks(self, backend: str | None) -> Finding | None:
        if backend and self.packages.find(backend):
            return None
        cause = f"{self.python} has no {backend or 'torch, jax or tensorflow'}."
        fix = advice(
            "install one, or name another environment with --python", f"rldoctor recommend {backend or 'torch'}"
        )
        return Finding("error", "There is no framework to train with", cause, fix, id="framework-missing")

    def helpers(self, env: str, *more: Helper) -> list[str]:
        """Return the folders with what a run in `env` needs and this environment lacks."""
        return helper_folders(self.snapshot, [*needed_for(env), *more], self._say)

    def why_no_gpu(self, backend: str) -> list[Finding]:
        """Return the faults that cost the GPU, apart from those of the other frameworks."""
        others = set(FRAMEWORKS) - {backend}
        reasons = []
        for finding in judge(self.snapshot, Criteria(require_gpu=True)).findings:
            is_about_another = finding.packages and finding.packages[0].partition("-")[0] in others
            if finding.costs_gpu and not is_about_another:
                reasons.append(finding)
        return reasons

    def why_it_failed(self, backend: str, failed: Failed, output: str) -> list[Finding]:
        """Give the causes that a diagnosis or the output names, and then the failure. At least one is an error."""
        title, cure = _FAILURES.get(failed.kind, (f"The {backend} run failed", None))
        evidence = tuple(output.strip().splitlines()[-12:])
        fix = advice(cure) if cure else None
        failure = Finding("error", title, sentence(failed.message), fix, evidence, id=failed.kind)
        if failed.kind == "gpu-unavailable":
            reasons = self.why_no_gpu(backend)
            if errors(reasons):
                return reasons
            return [*reasons, failure]
        if failed.kind in _FAILURES and failed.kind != "environment-failed":
            return [failure]
        causes = []
        if failed.kind not in _FAILURES:
            causes = errors(examine(self.python, Criteria(), driver=self.snapshot.driver).findings)
        if not causes:
            causes = errors(read_log([f"{output}\n{failed.message}"]))[:2]
        return [*causes, failure]


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def softened(findings: Iterable[Finding]) -> list[Finding]:
    """Turn errors into warnings, for a run that went through in spite of them."""
    result = []
    for finding in findings:
        if finding.severity == "error":
            finding = replace(finding, severity="warning")
        result.append(finding)
    return result


def notices(transcript: Transcript) -> list[Finding]:
    texts = list(dict.fromkeys(transcript.notices))[:5]
    return [Finding("info", "The trainer noted", sentence(text), id="trainer-notice") for text in texts]
