"""Playing episodes without learning."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .arrays import Array, Situation, Spaces
from .backends.base import Learner
from .envs.base import Pool


class Stacks:
    """The last few frames of each environment, oldest first, blank before its episode began."""

    def __init__(self, spaces: Spaces, envs: int) -> None:
        self.frames = np.zeros((envs, spaces.stack, *spaces.frame_shape), spaces.frame_dtype)

    def begin(self, lanes: Array, frames: Array) -> None:
        self.frames[lanes] = 0
        self.frames[lanes, -1] = frames

    def extend(self, frames: Array) -> None:
        self.frames = np.concatenate([self.frames[:, 1:], frames[:, None]], axis=1)


def play_steps(learner: Learner, pool: Pool, seed: int) -> Iterator[float | None]:
    """Plays on for ever in a pool of one. Yields after each step: the score if an episode ended, else None."""
    agent, rng, lane = learner.agent, np.random.default_rng([seed, 2]), np.arange(1)
    stacks, score = Stacks(agent.spaces, 1), 0.0
    stacks.begin(lane, np.stack(pool.reset()))
    while True:
        outputs = learner.outputs(Situation(stacks.frames, agent.acting_noise(rng, 1, explore=False)))()
        (result,) = pool.step(agent.choose(rng, outputs, agent.settings.epsilon_eval))
        score += result.reward
        yield score if result.restart is not None and not result.lost else None
        if result.restart is None:
            stacks.extend(result.frame[None])
        else:
            stacks.begin(lane, result.restart[None])
            score = 0.0
