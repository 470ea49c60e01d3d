"""The proof of one backend: right numbers, learning, then steady speed on the real environment."""

from __future__ import annotations

import contextlib
import math
import time
from dataclasses import replace
from functools import partial

from .agents import make_agent
from .assembly import announce_backend, build_loop, recipe_for, start_loop, unguarded_learner
from .backends.base import Backend
from .envs.base import Pool
from .envs.generic import atari_game
from .envs.pools import open_pool, usual_pool_size
from .errors import NoRoomError
from .events import Phase, Progress, Reporter, Scaling, Speed
from .job import Job
from .loop import Loop
from .proof.learning import check_learning
from .proof.reference import check_numbers
from .settings import PRESETS, settings_for
from .stopwatch import Stopwatch

# Steady training: a short fill, then the final epsilon and every update.
STEADY = {"min_replay_history": 200, "epsilon_decay_period": 0}
_SMALL_REPLAY = {"replay_capacity": 100_000}
_FILL_SECONDS, _WARM_UP_UPDATES, _SCALING_SECONDS = 3.0, 6, 2.0


def run(job: Job, reporter: Reporter) -> None:
    env, seed = job.env or PRESETS[job.agent].env, job.seed or 0
    job = replace(job, env=env, settings={**STEADY, **job.settings})
    reporter.emit(Phase("starting"))
    backend = announce_backend(job, reporter)
    size = job.envs or _pool_size(usual_pool_size(env, backend.on_gpu), job.steps, reporter)
    pool = open_pool(job, recipe_for(env, job.settings), size, seed, backend.on_gpu, reporter.notice)
    with contextlib.closing(pool):
        loop = _loop_like_trains(job, backend, pool, reporter)
        reporter.emit(Phase("numbers"))
        make_learner = partial(unguarded_learner, backend, pool)
        reporter.emit(check_numbers(backend, job.agent, pool.spaces, loop.settings, seed, make_learner))
        if job.prove:
            reporter.emit(Phase("learning"))
            reporter.emit(check_learning(backend, job.agent, seed, reporter))
        reporter.emit(Phase("warm-up"))
        warm_up_seconds = warm_up(loop, reporter)
        reporter.emit(Phase("speed"))
        reporter.emit(replace(measure(loop, reporter, job.steps, job.seconds), warm_up_seconds=warm_up_seconds))
    if job.prove and not job.envs and loop.stopwatch.shares()["environment"] > 0.5 and not atari_game(env):
        reporter.emit(Phase("scaling"))
        reporter.emit(Scaling([(workers, _rate_with(workers, job, backend, reporter)) for workers in (2, 4, 8)]))


def _loop_like_trains(job: Job, backend: Backend, pool: Pool, reporter: Reporter) -> Loop:
    """On a GPU the replay's size decides where it is kept, and so the speed. On the CPU it changes nothing."""
    if backend.on_gpu:
        try:
            return start_loop(job, backend, pool, reporter)
        except NoRoomError as error:
            if "replay_capacity" in job.settings:
                raise
            reporter.notice(f"a smaller replay is timed, since train would stop here: {error}")
    return start_loop(replace(job, settings={**_SMALL_REPLAY, **job.settings}), backend, pool, reporter)


def _pool_size(usual: int, steps: int | None, reporter: Reporter) -> int:
    """Take as many environments as `train` does, unless --steps could then not be met exactly."""
    size = next(size for size in range(usual, 0, -1) if (steps or 0) % size == 0)
    if size != usual:
        reporter.notice(
            f"train steps {usual} environments at once, and this bench steps {size} in order to time exactly "
            f"{steps:,} steps; for train's speed, make --steps a multiple of {usual}"
        )
    return size


def warm_up(loop: Loop, reporter: Reporter) -> float:
    """Run every kind of step that is compiled or captured when first used, and give the seconds that this took."""
    began = time.perf_counter()

    def step() -> None:
        loop.step()
        if reporter.progress_due():
            reporter.emit(Progress(loop.steps, loop.updates, loop.loss))

    loop.begin()
    while not loop.updates:
        if loop.steps < loop.learning_starts and time.perf_counter() - began > _FILL_SECONDS:  # a slow simulator
            loop.learning_starts = loop.steps
            loop.settings = replace(loop.settings, min_replay_history=loop.steps)
        step()
    # 25 environments owe 6, 6, 6 and then 7 updates, and each number of them is a step of its own.
    period = loop.settings.update_period
    cycle = period // math.gcd(period, loop.pool.size)
    for _ in range(2):
        loop.learner.sync_target()
        for _ in range(cycle):
            step()
    while loop.updates < _WARM_UP_UPDATES:
        step()
    loop.settle()
    return time.perf_counter() - began


def measure(loop: Loop, reporter: Reporter, steps: int | None, seconds: float) -> Speed:
    """Time `steps` agent steps or, without that number, run for `seconds`."""
    start, first_step, first_update = time.perf_counter(), loop.steps, loop.updates
    loop.stopwatch = Stopwatch()

    def so_far() -> Speed:
        elapsed, taken = time.perf_counter() - start, loop.steps - first_step
        return Speed(taken, loop.updates - first_update, elapsed, taken / elapsed)

    while True:
        loop.step()
        now = so_far()
        if reporter.progress_due():
            reporter.emit(Progress(now.steps, now.updates, loop.loss, steps, now.seconds, now.steps_per_second))
        if reporter.orphaned:
            raise SystemExit(1)
        if now.steps >= steps if steps else now.seconds >= seconds:
            break
    loop.settle()
    return replace(
        so_far(),
        split=loop.stopwatch.shares(),
        accelerated=loop.learner.accelerated,
        workers_replaced=loop.pool.replaced,
    )


def _rate_with(workers: int, job: Job, backend: Backend, reporter: Reporter) -> float:
    job = replace(job, envs=workers, settings={**job.settings, **_SMALL_REPLAY, "min_replay_history": workers})
    recipe = recipe_for(str(job.env), job.settings)
    with contextlib.closing(open_pool(job, recipe, workers, 0, backend.on_gpu, reporter.notice)) as pool:
        settings = settings_for(job.agent, pixels=pool.spaces.pixels, changes=job.settings)
        loop = build_loop(backend, make_agent(job.agent, backend.ops, pool.spaces, settings), pool, 0, reporter)
        warm_up(loop, reporter)
        return measure(loop, reporter, None, _SCALING_SECONDS).steps_per_second
