"""A long run that can be stopped at any time and resumed by the same command."""

from __future__ import annotations

import contextlib
import signal
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from .assembly import announce_backend, recipe_for, start_loop
from .backends.base import Backend
from .checkpoints import Checkpoint, checkpoint_to_resume, claimed, write_checkpoint
from .envs.base import Pool
from .envs.pools import open_pool, usual_pool_size
from .errors import CheckpointError, HungError, NotFiniteError, WrongNumbersError, described
from .evaluation import play_steps
from .events import Episode, Evaluation, NewestCheckpoint, Progress, Reporter, Saving, Stopped
from .job import HUNG_SIGNAL, Job
from .loop import Loop
from .metrics import Metrics
from .proof.reference import check_numbers
from .resume import continuing, manifest_of, parts_of, restore_loop
from .settings import PRESETS, settings_for

DEFAULT_STEPS = 50_000_000  # Dopamine's 200 million frames
_LOG_PERIOD = 1000
_LEARNER_BYTES, _SLOW_DRIVE_BYTES_PER_SECOND = 30e6, 20e6


def run(job: Job, reporter: Reporter) -> None:
    stop = StopRequest()
    with claimed(Path(job.output)):
        _train(job, reporter, stop)


def _train(job: Job, reporter: Reporter, stop: StopRequest) -> None:
    previous = checkpoint_to_resume(Path(job.output), reporter.notice)
    if previous:
        job = continuing(job, previous.manifest, reporter.notice)
        reporter.emit(NewestCheckpoint(str(previous.path), previous.manifest.steps))
    env, seed, done = job.env or PRESETS[job.agent].env, job.seed or 0, previous.manifest.steps if previous else 0
    job, backend = replace(job, env=env, seed=seed), announce_backend(job, reporter)
    size = job.envs or (previous.manifest.envs if previous else usual_pool_size(env, backend.on_gpu))
    pool = open_pool(job, recipe_for(env, job.settings), size, seed + done, backend.on_gpu, reporter.notice)
    with contextlib.closing(pool):
        if backend.on_gpu:
            _require_right_numbers(job, backend, pool)
        if previous:
            loop = start_loop(job, backend, pool, reporter, previous.arrays("learner"), done)
            restore_loop(loop, previous, reporter.notice)
        else:
            loop = start_loop(job, backend, pool, reporter)
            loop.begin()
        with contextlib.closing(Metrics(Path(job.output), done, reporter.notice)) as metrics:
            Run(job, loop, metrics, reporter, stop, previous).until_done()


def _require_right_numbers(job: Job, backend: Backend, pool: Pool) -> None:
    """A faulty card or a mismatched library raises no error. The run would go on for hours, and learn nothing."""
    settings = settings_for(job.agent, pixels=pool.spaces.pixels, changes=job.settings)
    numbers = check_numbers(backend, job.agent, pool.spaces, settings, seed=0)
    if not numbers.passed:
        raise WrongNumbersError(
            f"nothing was trained, since {backend.name} on {backend.device_name} differs from the reference: "
            f"{numbers.differences()}"
        )


class StopRequest:
    """Set by Ctrl-C or SIGTERM. The run then ends between two steps, where its state is whole."""

    def __init__(self) -> None:
        self.made = False
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), self._handle)
        if hasattr(signal, HUNG_SIGNAL):
            signal.signal(getattr(signal, HUNG_SIGNAL), self._break_off)

    def _break_off(self, *_: Any) -> None:
        raise HungError("the run hung")

    def _handle(self, *_: Any) -> None:
        self.made = True


class Run:
    def __init__(
        self, job: Job, loop: Loop, metrics: Metrics, reporter: Reporter, stop: StopRequest, previous: Checkpoint | None
    ) -> None:
        self._job, self._loop, self._metrics, self._reporter, self._stop = job, loop, metrics, reporter, stop
        self._total = job.steps or DEFAULT_STEPS
        self._saved_step, self._saved_at = loop.steps if previous else None, time.monotonic()
        self._save_seconds: float | None = None
        self._began = self._logged = (loop.steps, time.monotonic())
        self._between_steps = True

    def until_done(self) -> None:
        try:
            while not (reason := self._reason_to_stop()):
                self._step()
        except BaseException:
            self._save_after_failure()
            raise
        self._save()
        self._report()
        self._reporter.emit(Stopped(reason))

    def _save_after_failure(self) -> None:
        """Whatever went wrong, the work so far is kept if it can be, and the first failure is the one reported."""
        try:
            self._save()
        except NotFiniteError:
            self._reporter.notice("no checkpoint is written from weights that have diverged")
        except Exception as error:
            self._reporter.notice(f"no checkpoint could be written after the failure ({described(error)})")

    def _reason_to_stop(self) -> str | None:
        if self._loop.steps >= self._total:
            return "finished"
        if self._stop.made or self._reporter.orphaned:
            return "interrupted"
        if self._job.deadline and time.time() + 1.5 * self._time_to_save() + 2 >= self._job.deadline:
            return "time-limit"
        return None

    def _time_to_save(self) -> float:
        """Allow as long as last time or, before the first checkpoint, as long as a slow mounted drive would take."""
        if self._save_seconds is not None:
            return self._save_seconds
        frames = min(self._loop.steps, self._loop.settings.replay_capacity) if self._job.save_replay else 0
        return (_LEARNER_BYTES + frames * self._loop.pool.spaces.frame_bytes) / _SLOW_DRIVE_BYTES_PER_SECOND

    def _step(self) -> None:
        loop, before = self._loop, self._loop.steps
        if before <= loop.learning_starts < before + loop.pool.size:
            self._began = (before, time.monotonic())  # filling the replay is far faster, and would flatter the speed
        self._between_steps = False
        scores = loop.step()
        self._between_steps = True
        for score in scores:
            self._metrics.write(loop.steps, "train/return", score)
            self._reporter.emit(Episode(loop.steps, score))
        if loop.steps // _LOG_PERIOD > before // _LOG_PERIOD:
            self._log()
        period = loop.settings.evaluation_period
        if loop.settings.evaluation_episodes and loop.steps // period > before // period:
            self._evaluate()
        if time.monotonic() - self._saved_at >= self._job.checkpoint_every:
            try:
                self._save()
            except CheckpointError as error:  # a mounted drive may come back; the last save must succeed
                self._reporter.notice(f"{error}; training goes on")
                self._saved_at = time.monotonic()
        if self._reporter.progress_due():
            self._report()

    def _report(self) -> None:
        loop = self._loop
        rate = (loop.steps - self._began[0]) / max(time.monotonic() - self._began[1], 1e-9)
        self._reporter.emit(Progress(loop.steps, loop.updates, loop.loss, self._total, steps_per_second=rate))

    def _log(self) -> None:
        loop, now = self._loop, time.monotonic()
        loop.settle()
        rate = (loop.steps - self._logged[0]) / max(now - self._logged[1], 1e-9)
        self._logged = (loop.steps, now)
        for name, value in (("loss", loop.loss), ("epsilon", loop.epsilon), ("steps_per_second", rate)):
            if value is not None:
                self._metrics.write(loop.steps, f"train/{name}", value)
        self._metrics.flush()

    def _evaluate(self) -> None:
        """Evaluation has its own environment and random numbers, so that it cannot change the run."""
        job, loop, scores = self._job, self._loop, []
        recipe = recipe_for(str(job.env), job.settings)
        with contextlib.closing(open_pool(job, recipe, 1, loop.steps, False, self._reporter.notice)) as pool:
            for score in play_steps(loop.learner, pool, loop.steps):
                if score is not None:
                    scores.append(score)
                if len(scores) == loop.settings.evaluation_episodes:
                    break
                if self._stop.made or (job.deadline and self._reason_to_stop() == "time-limit"):
                    return
                if self._reporter.progress_due():
                    self._report()
        self._metrics.write(loop.steps, "eval/return", sum(scores) / len(scores))
        self._reporter.emit(Evaluation(loop.steps, sum(scores) / len(scores)))

    def _save(self) -> None:
        job, loop, began = self._job, self._loop, time.monotonic()
        if loop.steps == self._saved_step:
            return
        loop.settle()
        self._reporter.emit(Saving())
        with contextlib.suppress(OSError):  # a fault of the metrics must not cost the checkpoint
            self._metrics.flush()
        manifest = manifest_of(job, loop, with_simulators=job.save_replay and self._between_steps)
        path = write_checkpoint(Path(job.output), manifest, parts_of(loop, with_replay=job.save_replay))
        self._saved_step, self._saved_at = loop.steps, time.monotonic()
        self._save_seconds = self._saved_at - began
        self._reporter.emit(NewestCheckpoint(str(path), loop.steps))
