"""The replay memory. Each frame is stored once; stacks and n-step returns are put together when sampled."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .arrays import Array, Arrays, Batch, Spaces, Tensor
from .backends.base import FrameStore
from .settings import Settings
from .sum_tree import SumTree

# What a slot's frame led to. A slot is OPEN while it awaits its action, and for good if its episode ended there.
OPEN, STEP, TERMINAL = 0, 1, 2


class Sample(NamedTuple):
    """Several batches along a first axis, and the slots that they came from."""

    slots: Array
    batches: Batch


def store_shape(spaces: Spaces, settings: Settings, envs: int) -> tuple[int, ...]:
    """Equal lanes for the environments, and one last frame that stays blank to pad an episode's first stacks."""
    length = max(settings.replay_capacity // envs, 2 * (spaces.stack + settings.update_horizon + 1))
    return (envs * length + 1, *spaces.frame_shape)


class Replay:
    """Each environment writes its frames in order around a ring of its own, called a lane."""

    def __init__(self, spaces: Spaces, settings: Settings, envs: int, frames: FrameStore) -> None:
        self.frames, self._spaces, self._settings = frames, spaces, settings
        self._blank = slots = store_shape(spaces, settings, envs)[0] - 1
        self._length = slots // envs
        self._written = np.zeros(envs, np.int64)
        self._outcome = np.zeros(slots, np.uint8)
        self._earlier = np.zeros(slots, np.uint8)  # how many frames of its stack precede this one
        self._reward = np.zeros(slots, np.float32)
        self._action = np.zeros((slots, spaces.actions), np.float32) if spaces.continuous else np.zeros(slots, np.int32)
        self._priorities = SumTree(slots) if settings.replay_scheme == "prioritized" else None

    def begin(self, lanes: Array, frames: Array) -> None:
        """Start an episode in each of the lanes."""
        self._append(lanes, frames, earlier=0)

    def extend(self, lanes: Array, actions: Array, rewards: Array, terminated: Array, frames: Array) -> None:
        """Record a step in each of the lanes, and the frame that it led to."""
        slots = self._newest(lanes)
        self._action[slots], self._reward[slots] = actions, rewards
        self._outcome[slots] = np.where(terminated, TERMINAL, STEP)
        if self._priorities:
            self._priorities.set(slots, self._priorities.highest)
        self._append(lanes, frames, np.minimum(self._earlier[slots] + 1, self._spaces.stack - 1))

    def observations(self) -> Tensor:
        """Give what each environment sees now. It is put together where the frames are, which may be the GPU."""
        return self.frames.gather(self._newest_stacks())

    def read_observations(self) -> Array:
        """Give the same in main memory."""
        stacks = self._newest_stacks()
        frames = [self.frames.read(slot, slot + 1) for slot in stacks.ravel().tolist()]
        return np.reshape(frames, (*stacks.shape, *self._spaces.frame_shape))

    def has_steps(self) -> bool:
        return bool(self._outcome.any())

    @property
    def prioritized(self) -> bool:
        return self._priorities is not None

    def sample(self, rng: np.random.Generator, count: int) -> Sample:
        slots = self._draw(rng, (count, self._settings.batch_size))
        reward, following = self._reward[slots], self._shifted(slots, 1)
        continues = (self._outcome[slots] != TERMINAL).astype(np.float32)
        for _ in range(self._settings.update_horizon - 1):
            moves = self._outcome[following] != OPEN  # an episode that was cut short bootstraps from its last frame
            continues[moves] *= self._settings.gamma
            reward += continues * self._reward[following] * moves
            continues[self._outcome[following] == TERMINAL] = 0
            following = self._shifted(following, moves)
        # In one call, so that a store can fetch only once the frames that the two share.
        observation, next_observation = self.frames.gather(self._stacks(np.stack([slots, following])))
        batches = Batch(
            observation=observation,
            action=self._action[slots],
            reward=reward,
            next_observation=next_observation,
            continues=continues,
            importance=self._importance(slots),
        )
        return Sample(slots, batches)

    def prioritize(self, slots: Array, losses: Array) -> None:
        """Draw the slots in proportion to the root of their loss from now on, as Dopamine does."""
        if self._priorities:
            slots = slots.ravel()
            self._priorities.set(slots, np.sqrt(np.abs(losses.ravel()) + 1e-10) * (self._outcome[slots] != OPEN))

    def filled(self) -> list[tuple[int, int]]:
        """The ranges of slots that hold frames."""
        starts = range(0, self._blank, self._length)
        return [(start, start + min(count, self._length)) for start, count in zip(starts, self._written.tolist())]

    def arrays(self) -> Arrays:
        """Everything but the frames. These are the live arrays: write into them to restore a replay."""
        own = {name: getattr(self, f"_{name}") for name in ("written", "outcome", "earlier", "reward", "action")}
        return {**own, **(self._priorities.arrays() if self._priorities else {})}

    def _newest(self, lanes: Array) -> Array:
        return np.asarray(lanes * self._length + (self._written[lanes] - 1) % self._length)

    def _newest_stacks(self) -> Array:
        return self._stacks(self._newest(np.arange(len(self._written))))

    def _shifted(self, slots: Array, steps: Array | int) -> Array:
        position = slots % self._length
        return np.asarray(slots - position + (position + steps) % self._length)

    def _append(self, lanes: Array, frames: Array, earlier: Array | int) -> None:
        self._written[lanes] += 1
        slots = self._newest(lanes)
        self.frames.write(slots, frames)
        self._earlier[slots] = earlier
        # The oldest slots, just ahead, have lost part of their stacks.
        spoiled = self._shifted(slots[:, None], np.arange(self._spaces.stack)).ravel()
        self._outcome[spoiled] = OPEN
        if self._priorities:
            self._priorities.set(spoiled, 0.0)

    def _stacks(self, slots: Array) -> Array:
        back = np.arange(self._spaces.stack - 1, -1, -1)
        return np.where(back <= self._earlier[slots][..., None], self._shifted(slots[..., None], -back), self._blank)

    def _draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        slots, unusable = np.zeros(shape, np.int64), np.ones(shape, bool)
        while count := int(unusable.sum()):
            if self._priorities:
                slots[unusable] = self._priorities.find(rng.random(count))
            else:
                used = min(int(self._written.max()), self._length)
                slots[unusable] = rng.integers(len(self._written), size=count) * self._length
                slots[unusable] += rng.integers(used, size=count)
            unusable = self._outcome[slots] == OPEN
        return slots

    def _importance(self, slots: Array) -> Array:
        if not self._priorities:
            return np.ones(slots.shape, np.float32)
        weights = 1 / np.sqrt(self._priorities.get(slots) + 1e-10)
        return np.asarray(weights / weights.max(axis=1, keepdims=True), np.float32)
