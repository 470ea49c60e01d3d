"""The training loop: act, learn, step the environments, remember."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from .arrays import Array, Situation
from .backends.base import Backend, Learner, Pending
from .envs.base import Pool, StepResult
from .errors import NotFiniteError
from .memory import allocate_frames
from .replay import Replay, Sample, store_shape
from .stopwatch import Stopwatch, timed

_MOST_UPDATES_AT_ONCE = 16  # bounds the size of a compiled step


class _UnreadUpdate(NamedTuple):
    step: int
    slots: Array
    losses: Pending


class Loop:
    def __init__(self, backend: Backend, learner: Learner, pool: Pool, seed: int) -> None:
        self.agent, self.learner, self.pool, self.settings = learner.agent, learner, pool, learner.agent.settings
        self.rng = np.random.default_rng([seed, 1])
        frames = allocate_frames(backend, store_shape(pool.spaces, self.settings, pool.size), pool.spaces.frame_dtype)
        self.replay = Replay(pool.spaces, self.settings, pool.size, frames)
        self.scores = np.zeros(pool.size)  # of the episodes under way
        self.steps = self.updates = self.episodes = 0
        self.learning_starts = self.settings.min_replay_history
        self.loss: float | None = None
        self.stopwatch = Stopwatch()
        self._seed = seed
        self._can_sample = False
        self._unread: deque[_UnreadUpdate] = deque()
        # A GPU is not kept waiting for new priorities. A CPU is, so that a checkpoint changes no draw.
        self._waits_for_priorities = self.replay.prioritized and not backend.on_gpu

    def begin(self) -> None:
        """Start a new episode in every environment."""
        self._begin(np.arange(self.pool.size), np.stack(self.pool.reset()))

    def step(self) -> list[float]:
        """Step every environment once, make the updates that fall due, and give the scores of episodes that ended.

        The agent acts with the weights as they were before this step's updates. The environments and the learner then
        work side by side, and whichever of them is waiting for us is served first. The results are the same either way.
        """
        if self._waits_for_priorities:
            self.settle()
        environments_first = self.learner.is_idle()
        outputs = self._start_acting()
        if environments_first:
            actions = self._start_environments(outputs)
            self._start_updates()
        else:
            self._start_updates()
            actions = self._start_environments(outputs)
        results = self._wait_for_environments()
        scores = self._remember(actions, results)
        self.steps += self.pool.size
        return scores

    def settle(self) -> None:
        """Wait for every update under way."""
        self._read_losses(self.steps + 1)

    @property
    def epsilon(self) -> float:
        """It falls from 1 to epsilon_train in a straight line, once learning has started."""
        settings = self.settings
        done = (self.steps - settings.min_replay_history + 1) / max(settings.epsilon_decay_period, 1)
        return 1 - (1 - settings.epsilon_train) * min(max(done, 0), 1)

    def _start_environments(self, outputs: Pending | None) -> Array:
        actions = self._choose_actions(outputs)
        self._send(actions)
        return actions

    def _start_updates(self) -> None:
        self._learn(self._sample_replay())
        self._read_losses(self.steps)

    @timed("transfer")
    def _sample_replay(self) -> list[Sample]:
        self._can_sample = self.steps >= self.learning_starts and (self._can_sample or self.replay.has_steps())
        due = self._due(self.settings.update_period)
        if not self._can_sample or not due:
            return []
        # Random numbers of its own, so that it does not matter whether the actions have been chosen yet.
        rng = np.random.default_rng([self._seed, 3, self.steps])
        samples = []
        for done in range(0, due, _MOST_UPDATES_AT_ONCE):
            slots, batches = self.replay.sample(rng, min(due - done, _MOST_UPDATES_AT_ONCE))
            samples.append(Sample(slots, batches._replace(noise=self.agent.learning_noise(rng, slots.shape))))
        return samples

    @timed("acting")
    def _start_acting(self) -> Pending | None:
        """Until the replay has filled, actions are random and the network is not asked."""
        if self.steps < self.settings.min_replay_history:
            return None
        noise = self.agent.acting_noise(self.rng, self.pool.size, explore=True)
        return self.learner.outputs(Situation(self.replay.observations(), noise))

    @timed("learning")
    def _learn(self, samples: list[Sample]) -> None:
        for slots, batches in samples:
            self._unread.append(_UnreadUpdate(self.steps, slots, self.learner.update(batches)))
            self.updates += len(slots)
        if not self.settings.target_smoothing and self._due(self.settings.target_update_period):
            self.learner.sync_target()

    @timed("learning")
    def _read_losses(self, before_step: int) -> None:
        while self._unread and self._unread[0].step < before_step:
            losses = self._unread[0].losses()
            if not np.isfinite(losses).all():
                raise NotFiniteError(
                    f"the loss became {losses.mean()} after {self.updates:,} updates; check that observations are "
                    "finite, or lower learning_rate"
                )
            self.loss = float(losses.mean(dtype=np.float64))
            self.replay.prioritize(self._unread.popleft().slots, losses)

    @timed("acting")
    def _choose_actions(self, outputs: Pending | None) -> Array:
        if outputs is None:
            return self.agent.random_actions(self.rng, self.pool.size)
        return self.agent.choose(self.rng, outputs(), self.epsilon)

    @timed("environment")
    def _send(self, actions: Array) -> None:
        self.pool.send(actions)

    @timed("environment")
    def _wait_for_environments(self) -> list[StepResult]:
        return self.pool.receive()

    @timed("transfer")
    def _remember(self, actions: Array, results: list[StepResult]) -> list[float]:
        frames, rewards, terminated, restarts, lost = zip(*results)
        self.scores += rewards
        learned_from = np.clip(rewards, -1, 1) if self.settings.clip_rewards else np.array(rewards)
        step = [actions, learned_from * self.settings.reward_scale, np.array(terminated), np.array(frames)]
        kept = np.flatnonzero(np.logical_not(lost))
        if len(kept) == len(results):
            self.replay.extend(kept, *step)
        elif len(kept):
            self.replay.extend(kept, *(column[kept] for column in step))

        ended = [lane for lane, restart in enumerate(restarts) if restart is not None]
        scores = [float(self.scores[lane]) for lane in ended if not lost[lane]]
        if ended:
            self._begin(np.array(ended), np.array([restarts[lane] for lane in ended]))
        self.episodes += len(scores)
        return scores

    def _begin(self, lanes: Array, frames: Array) -> None:
        self.replay.begin(lanes, frames)
        self.scores[lanes] = 0

    def _due(self, period: int) -> int:
        """How many multiples of the period this step passes."""
        return (self.steps + self.pool.size) // period - self.steps // period
