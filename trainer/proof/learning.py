"""Learning: the agent solves a tiny task through the same network, replay and loop as a real run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..agents import make_agent
from ..arrays import Situation
from ..assembly import build_loop
from ..backends.base import Backend
from ..envs.local import LocalPool
from ..evaluation import Stacks
from ..events import LearningChecked, Progress, Reporter
from ..loop import Loop
from ..settings import PRESETS, settings_for
from .tasks import Catch, Dock, Task

MOST_UPDATES, _UPDATES_PER_TEST, _ENVS = 1500, 50, 8
# Catch's true start value is 0.9 ** 3 = 0.729. An n-step return is lower, as it takes in exploring steps too.
LOWEST_VALUE, LOWEST_N_STEP_VALUE, HIGHEST_VALUE = 0.5, 0.1, 1.0

_SHARED = {"gamma": 0.9, "min_replay_history": 1024, "replay_capacity": 16_000}
_CATCH = {
    **_SHARED,
    "target_update_period": 96,
    "epsilon_train": 0.5,
    "epsilon_decay_period": 1000,
    "learning_rate": 1e-3,
    "vmax": 1.5,
    "num_tau_samples": 4,
    "num_tau_prime_samples": 4,
    "num_quantile_samples": 8,
}
_DOCK = {**_SHARED, "learning_rate": 3e-3, "reward_scale": 30, "target_smoothing": 0.05, "hidden_units": 64}


def check_learning(
    backend: Backend, name: str, seed: int, reporter: Reporter, changes: Mapping[str, Any] | None = None
) -> LearningChecked:
    task, preset = (Dock, _DOCK) if PRESETS[name].continuous else (Catch, _CATCH)
    settings = settings_for(name, pixels=task.spaces.pixels, changes={**preset, **(changes or {})})
    agent = make_agent(name, backend.ops, task.spaces, settings)
    loop = build_loop(backend, agent, LocalPool([task(seed + lane) for lane in range(_ENVS)]), seed, reporter)
    loop.begin()
    curve: list[tuple[int, int]] = []
    lowest = LOWEST_VALUE if settings.update_horizon == 1 else LOWEST_N_STEP_VALUE
    while True:
        loop.step()
        if reporter.progress_due():
            reporter.emit(Progress(loop.steps, loop.updates, loop.loss))
        if loop.updates < (len(curve) + 1) * _UPDATES_PER_TEST:
            continue
        solved, value = _play_every_start(loop, task)
        curve.append((loop.updates, solved))
        passed = solved == task.starts and (value is None or lowest <= value <= HIGHEST_VALUE)
        if passed or loop.updates >= MOST_UPDATES:
            return LearningChecked(passed, task.__name__, solved, task.starts, value, loop.updates, curve)


def _play_every_start(loop: Loop, task: type[Task]) -> tuple[int, float | None]:
    """How many starts greedy play solves, and the value that the agent gives them on average."""
    rng, games = np.random.default_rng(0), [task(0) for _ in range(task.starts)]
    stacks, values = Stacks(task.spaces, task.starts), []
    stacks.begin(np.arange(task.starts), np.stack([game.begin(start) for start, game in enumerate(games)]))
    for _ in range(task.length):
        noise = loop.agent.acting_noise(rng, task.starts, explore=False)
        outputs = loop.learner.outputs(Situation(stacks.frames, noise))()
        values.append(float(outputs.max(axis=1).mean()))
        results = [game.step(action) for game, action in zip(games, loop.agent.choose(rng, outputs, 0.0))]
        stacks.extend(np.stack([result.frame for result in results]))
    return sum(result.reward > 0 for result in results), None if task.spaces.continuous else values[0]
