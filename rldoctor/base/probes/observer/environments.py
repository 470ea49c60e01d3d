"""Counting the agent's steps in gym, gymnasium, their vector forms, dm_env and PettingZoo."""

import time

from . import tally
from .hooks import after_import, for_each_subclass, looking_like

MYPY = False
if MYPY:
    from typing import Any, Callable

# For each module, the classes from which environments derive.
_BASES = {
    "gym.core": ["Env"],
    "gymnasium.core": ["Env"],
    "gymnasium.vector.vector_env": ["VectorEnv"],
    "dm_env._environment": ["Environment"],
    "pettingzoo.utils.env": ["AECEnv", "ParallelEnv"],
    "stable_baselines3.common.vec_env.base_vec_env": ["VecEnv"],
    "stable_baselines.common.vec_env.base_vec_env": ["VecEnv"],
    "baselines.common.vec_env.vec_env": ["VecEnv"],
    "dopamine.discrete_domains.atari_lib": ["AtariPreprocessing"],  # it skips frames, and is no gym.Wrapper
    "rldoctor_trainer.envs.base": ["Simulator"],
}
# A vector environment can be stepped in two halves, so that the program works meanwhile. These give the result.
_SECOND_HALVES = ("step_wait", "recv")


def count_steps() -> None:
    for name in _BASES:
        after_import(name, _observe_module)


def _observe_module(module: "Any") -> None:
    for name in _BASES[module.__name__]:
        if hasattr(module, name):
            for_each_subclass(getattr(module, name), _observe_class)


def _observe_class(environment: "Any") -> None:
    wrappers = {"step": _counted, "reset": _uncounted, "render": _timed}
    if any(base.__name__ in ("VectorEnv", "VecEnv") for base in environment.__mro__):
        wrappers.update(dict.fromkeys(_SECOND_HALVES, _counted))
    for name, wrap in wrappers.items():
        for owner in environment.__mro__:  # a mixin that is no environment may bring the method
            method = vars(owner).get(name)
            if method is None:
                continue
            if isinstance(method, type(count_steps)) and not hasattr(method, "_rldoctor_counts"):
                wrapper = looking_like(method, wrap(method))
                wrapper._rldoctor_counts = True
                setattr(environment, name, wrapper)
            break


def _counted(step: "Callable[..., Any]") -> "Callable[..., Any]":
    counts, inside, now = tally.counts, tally.inside, time.perf_counter  # with no global in it, it can be pickled

    def counted_step(*arguments: "Any", **keywords: "Any") -> "Any":
        if inside.environment:
            return step(*arguments, **keywords)
        if counts.steps >= counts.next_look:
            counts.first_step_began = counts.first_step_began or now()
            inside.look()
        inside.environment, began = True, now()
        try:
            result = step(*arguments, **keywords)
        finally:
            inside.environment = False
        counts.last_step_ended = now()
        counts.environment_seconds += counts.last_step_ended - began
        # A vector environment gives one flag for each of its environments, where a single one gives a bool.
        is_plain_tuple = type(result) is tuple and len(result) > 3
        shape = getattr(result[2], "shape", None) if is_plain_tuple else None
        if shape and type(shape[0]) is int:
            counts.steps += shape[0]
            counts.vector_steps += shape[0]
        else:
            counts.steps += 1
        return result

    return counted_step


def _uncounted(reset: "Callable[..., Any]") -> "Callable[..., Any]":
    """Some wrappers take steps of their own while they reset, and those are not the agent's."""
    counts, inside, now = tally.counts, tally.inside, time.perf_counter

    def uncounted_reset(*arguments: "Any", **keywords: "Any") -> "Any":
        if inside.environment:
            return reset(*arguments, **keywords)
        inside.environment, began = True, now()
        try:
            return reset(*arguments, **keywords)
        finally:
            inside.environment = False
            if counts.steps:
                counts.environment_seconds += now() - began

    return uncounted_reset


def _timed(render: "Callable[..., Any]") -> "Callable[..., Any]":
    counts, inside, now = tally.counts, tally.inside, time.perf_counter

    def timed_render(*arguments: "Any", **keywords: "Any") -> "Any":
        if inside.rendering or not counts.first_step_began:
            return render(*arguments, **keywords)
        inside.rendering, began = True, now()
        try:
            frame = render(*arguments, **keywords)
        finally:
            inside.rendering = False
        seconds = now() - began
        counts.frames += 1
        counts.rendering_seconds += seconds
        if inside.environment:
            counts.rendering_in_steps_seconds += seconds
        if frame is None or frame is True:  # it gave no picture, so it has shown one
            counts.has_window = True
        return frame

    return timed_render
