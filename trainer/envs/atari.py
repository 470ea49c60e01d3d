"""Atari under Dopamine's protocol (Machado et al., 2018): sticky actions, no no-op starts, a lost life is no ending."""

from __future__ import annotations

import base64
import inspect
import os
from typing import Any

import ale_py
import numpy as np
from ale_py import roms

from ..arrays import FRAME_SIZE, Array, Spaces
from .base import Pool, Recipe, Simulator, StepResult
from .images import to_frame

FRAME_SKIP, STICKINESS = 4, 0.25


class Atari(Simulator):
    """One emulator, whose whole state can be saved."""

    def __init__(self, game: str, recipe: Recipe, seed: int) -> None:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self._ale = ale_py.ALEInterface()
        self._ale.setInt("random_seed", seed % 2**31)
        self._ale.setInt("max_num_frames_per_episode", recipe.max_steps * FRAME_SKIP)
        # The emulator's saved state omits the action that sticks, so stickiness is kept here.
        self._ale.setFloat("repeat_action_probability", 0.0)
        self._stickiness = STICKINESS if recipe.sticky_actions else 0.0
        self._rng, self._held = np.random.default_rng(seed), 0
        self._ale.loadROM(str(roms.get_rom_path(game)))
        self._actions = self._ale.getMinimalActionSet()
        self.spaces = Spaces((FRAME_SIZE, FRAME_SIZE), len(self._actions))

    def reset(self) -> Array:
        self._ale.reset_game()
        self._held = 0
        return to_frame(self._ale.getScreenGrayscale())

    def step(self, action: Any) -> StepResult:
        reward, screens = 0, []
        for frame, chance in enumerate(self._rng.random(FRAME_SKIP)):
            if chance >= self._stickiness:
                self._held = int(action)
            reward += self._ale.act(self._actions[self._held])
            if frame >= FRAME_SKIP - 2:
                screens.append(self._ale.getScreenGrayscale())
        seen = to_frame(np.maximum(*screens))  # some sprites are drawn on alternate frames only
        terminated = self._ale.game_over(with_truncation=False)
        return StepResult(seen, reward, terminated, self.reset() if self._ale.game_over() else None)

    def render(self) -> Array:
        return np.asarray(self._ale.getScreenRGB())

    def save(self) -> dict[str, Any]:
        state = self._ale.cloneState(include_rng=True).__getstate__()  # serialize() fails in ale-py 0.10
        emulator = base64.b64encode(state[0] if isinstance(state, tuple) else state).decode()
        return {"emulator": emulator, "rng": self._rng.bit_generator.state, "held": self._held}

    def restore(self, state: dict[str, Any]) -> None:
        self._ale.restoreState(ale_py.ALEState(base64.b64decode(state["emulator"])))
        self._rng.bit_generator.state, self._held = state["rng"], state["held"]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class NativeAtari(Pool):
    """ale-py's own vector environment: emulators and resizing on C++ threads. Its state cannot be saved."""

    @staticmethod
    def available() -> bool:
        built = hasattr(ale_py, "ALEVectorInterface") and hasattr(ale_py, "AtariVectorEnv")
        return built and "autoreset_mode" in inspect.signature(ale_py.AtariVectorEnv).parameters

    def __init__(self, game: str, recipe: Recipe, seed: int, size: int) -> None:
        self._env = ale_py.AtariVectorEnv(
            game,
            size,
            num_threads=min(size, _usable_cores()),
            autoreset_mode="SameStep",
            repeat_action_probability=STICKINESS if recipe.sticky_actions else 0.0,
            max_num_frames_per_episode=recipe.max_steps * FRAME_SKIP,
            stack_num=1,
            noop_max=0,
            use_fire_reset=False,
            reward_clipping=False,
        )
        self.size, self._seed = size, seed % 2**30
        self.spaces = Spaces((FRAME_SIZE, FRAME_SIZE), int(self._env.single_action_space.n))

    def reset(self) -> list[Array]:
        return list(self._env.reset(seed=self._seed)[0][:, 0])

    def send(self, actions: Array) -> None:
        self._env.send(actions.astype(np.int64))

    def _receive(self) -> list[StepResult]:
        stacks, rewards, terminated, truncated, info = self._env.recv()
        results = list(map(StepResult, stacks[:, 0], rewards.tolist()))
        for lane in np.flatnonzero(terminated | truncated):
            last_frame, restart = info["final_obs"][lane, 0], stacks[lane, 0]
            results[lane] = StepResult(last_frame, float(rewards[lane]), bool(terminated[lane]), restart)
        return results

    def close(self) -> None:
        self._env.close()
