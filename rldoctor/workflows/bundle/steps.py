"""The steps of the acceptance."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rldoctor.base.system.own_children import PYTHON, RLDOCTOR
from rldoctor.workflows.bundle import layout, verdicts
from rldoctor.workflows.bundle.schedule import Step, StepResult, skipped

NAMES = ("check", "snapshot", "bench", "watch", "resume", "gpu-tests", "speed")
_NEEDS_A_CLONE = "only a clone has this, and rldoctor was installed without one"
_SHORT_RUN = ("--set=replay_capacity=50000", "--set=min_replay_history=500")
# This takes the working folder off the path, and puts the helpers, which are its first argument, last.
_PYTEST = "import sys; sys.path[:] = filter(None, [*sys.path, sys.argv.pop(1)]); import pytest; sys.exit(pytest.main())"
_SECONDS_TO_TIME_A_TRAINER = 20  # with its start and warm-up
_OTHERS_IN_THE_COMPARISON = 3  # the plain loop, the ceiling and perhaps a peer


@dataclass(frozen=True)
class Acceptance:
    python: str
    backends: list[str]
    on_gpu: bool
    is_our_python: bool  # the target is the environment that rldoctor runs in
    results: Path  # all of it goes into the archive
    scratch: Path

    def plan(self, names: list[str]) -> list[Step | StepResult]:
        makers = {
            "check": self._check,
            "snapshot": self._snapshot,
            "watch": self._watch,
            "resume": self._resume,
            "gpu-tests": self._gpu_tests,
            "speed": self._speed,
        }
        steps: list[Step | StepResult] = []
        for name in NAMES:
            if name not in names:
                continue
            if not self.backends and name not in ("check", "snapshot"):
                steps.append(StepResult(name, "failed", "this Python has no torch, JAX or TensorFlow"))
            elif name == "bench":
                steps += map(self._bench, self.backends)
            else:
                steps.append(makers[name]())
        return steps

    @property
    def _device(self) -> str:
        return f"--device={'cuda' if self.on_gpu else 'cpu'}"

    def _rldoctor(self, command: str, *options: str) -> list[str]:
        return [*RLDOCTOR, command, f"--python={self.python}", "--format=json", *options]

    def _check(self) -> Step:
        command = self._rldoctor("check")
        if self.on_gpu:
            command.append("--require-gpu")
        return Step("check", lambda _: command, verdicts.by_status, "check.json", usual_seconds=20, most_seconds=90)

    def _snapshot(self) -> Step:
        command = [*RLDOCTOR, "snapshot", f"--python={self.python}"]
        return Step(
            "snapshot", lambda _: command, verdicts.by_status, "snapshot.json", usual_seconds=15, most_seconds=60
        )

    def _bench(self, backend: str) -> Step:
        name = f"bench-{backend}"
        command = self._rldoctor("bench", f"--backend={backend}", self._device)
        return Step(name, lambda _: command, verdicts.of_bench, f"{name}.json", usual_seconds=60, most_seconds=200)

    def _train(self, seconds: float) -> list[str]:
        """Return a training command. It stops by its own limit, well within the step's, and leaves a checkpoint."""
        limit = f"--time-limit={max(min(seconds * 0.7, 30), 1):.0f}s"
        output = f"--output={self.scratch / 'run'}"
        return self._rldoctor("train", f"--backend={self.backends[0]}", self._device, limit, output, *_SHORT_RUN)

    def _watch(self) -> Step:
        report = self.results / "watch.json"
        watch = [*RLDOCTOR, "watch", "--format=json", f"--output={report}", "--"]
        return Step(
            "watch",
            lambda seconds: [*watch, *self._train(seconds)],
            partial(verdicts.of_watch, watch_report=report, on_gpu=self.on_gpu),
            "train.json",
            usual_seconds=35,
            most_seconds=75,
        )

    def _resume(self) -> Step:
        judge = partial(verdicts.of_resume, first_report=self.results / "train.json")
        return Step("resume", self._train, judge, "resume.json", usual_seconds=35, most_seconds=75)

    def _gpu_tests(self) -> Step | StepResult:
        """Plan the GPU tests. They import the framework, so they run in the target. With no GPU, they only load."""
        source = layout.source_tree()
        bundle = layout.unpacked_bundle()
        if not source:
            return skipped("gpu-tests", _NEEDS_A_CLONE)
        if not bundle and not self.is_our_python:
            return skipped("gpu-tests", "they import rldoctor, which is in another environment; a bundle can run them")
        variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        if bundle:
            folders = [str(source), str(bundle.folder / layout.PACKAGES), os.environ.get("PYTHONPATH")]
            variables["PYTHONPATH"] = os.pathsep.join(folder for folder in folders if folder)
        # The other files may import packages that are not here.
        files = [str(path) for path in sorted(source.glob("tests/**/test_*.py")) if b"mark.gpu" in path.read_bytes()]
        junit = self.results / "gpu-tests.xml"
        options = ["-m", "gpu", "-ra", "-p", "no:cacheprovider", f"--basetemp={self.scratch / 'tests'}"]
        options.append(f"--junitxml={junit}" if self.on_gpu else "--collect-only")
        command = [self.python, "-c", _PYTEST, os.environ.get("RLDOCTOR_HELPERS", ""), *options, *files]
        return Step(
            "gpu-tests",
            lambda _: command,
            partial(verdicts.of_gpu_tests, junit=junit) if self.on_gpu else verdicts.of_collected_tests,
            "gpu-tests.txt",
            usual_seconds=30 if self.on_gpu else 10,
            most_seconds=120,
            variables={**variables, "HYPOTHESIS_STORAGE_DIRECTORY": str(self.scratch / "hypothesis")},
        )

    def _speed(self) -> Step | StepResult:
        source = layout.source_tree()
        if not source:
            return skipped("speed", _NEEDS_A_CLONE)
        one_round = _SECONDS_TO_TIME_A_TRAINER * (len(self.backends) + _OTHERS_IN_THE_COMPARISON)
        script = [*PYTHON, str(source / "benchmarks/dqn_speed.py"), f"--python={self.python}", self._device]
        options = ["--seconds=4", f"--json={self.results / 'speed.json'}"]

        def command(seconds: float) -> list[str]:
            rounds = min(max(int(seconds / one_round), 1), 3)
            return [*script, *options, f"--rounds={rounds}"]

        return Step(
            "speed",
            command,
            verdicts.by_status,
            "speed.txt",
            usual_seconds=one_round * 0.7,
            most_seconds=3 * one_round,
        )
