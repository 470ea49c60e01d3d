"""Putting a job's backend, environments, agent and loop together."""

from __future__ import annotations

import ctypes
import os
import sys
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from .agents import make_agent
from .agents.base import Agent
from .arrays import Arrays
from .backends import open_backend
from .backends.background import BackgroundLearner
from .backends.base import Backend, Learner, initial_state
from .backends.layouts import choose_layout
from .envs.base import Pool, Recipe
from .events import DeviceOpened, Reporter, Started
from .job import Job
from .loop import Loop
from .proof.fast_path import GuardedLearner
from .settings import Settings, settings_for

OVERLAP_VARIABLE = "RLDOCTOR_OVERLAP"


def announce_backend(job: Job, reporter: Reporter) -> Backend:
    backend, precision = open_backend(job.backend, job.device), job.precision or "fp32"
    if backend.has_precision(precision):
        backend.set_precision(precision)
    else:
        reporter.notice(f"the {backend.device_name} has no {precision}, so the run is in fp32")
    device, card = ("cuda", _first_cuda_uuid()) if backend.on_gpu else ("cpu", None)
    reporter.emit(DeviceOpened(backend.version, device, backend.device_name, card, backend.ops.precision))
    return backend


def recipe_for(env: str, changes: Mapping[str, Any], *, render: bool = False) -> Recipe:
    settings = Settings().updated(changes)
    return Recipe(env, settings.sticky_actions, settings.max_steps_per_episode, render)


def start_loop(
    job: Job, backend: Backend, pool: Pool, reporter: Reporter, state: Arrays | None = None, steps: int | None = None
) -> Loop:
    """Build and announce the loop that `bench` times and `train` runs. `state` and `steps` are a checkpoint's."""
    pixels = pool.spaces.pixels
    settings = settings_for(job.agent, pixels=pixels, changes=job.settings)
    agent = make_agent(job.agent, backend.ops, pool.spaces, settings)
    if backend.on_gpu and pixels:
        choose_layout(backend, agent)
    loop = build_loop(backend, agent, pool, job.seed or 0, reporter, state)
    layout, replay_on = backend.ops.layout if pixels else None, loop.replay.frames.place
    if backend.on_gpu and pixels and replay_on == "host":
        size = settings.replay_capacity * pool.spaces.frame_bytes
        reporter.notice(
            f"the replay's {size / 1e9:.1f} GB stay in main memory, since {backend.why_no_device_store}; "
            "each batch is copied to the GPU, which is slower"
        )
    reporter.emit(Started(job.agent, str(job.env), pool.size, pixels, layout, steps, replay_on))
    return loop


def build_loop(
    backend: Backend, agent: Agent, pool: Pool, seed: int, reporter: Reporter, state: Arrays | None = None
) -> Loop:
    state = state or initial_state(agent.initial_weights(np.random.default_rng(seed)))
    if backend.on_gpu:
        guarded = GuardedLearner(backend.learner(agent, state), reporter.notice)
        return Loop(backend, guarded if guarded.queues_work else BackgroundLearner(guarded), pool, seed)
    return Loop(backend, unguarded_learner(backend, pool, agent, state), pool, seed)


def unguarded_learner(backend: Backend, pool: Pool, agent: Agent, state: Arrays) -> Learner:
    """On the CPU, handing steps to another thread pays if they are long, or if the environments are elsewhere."""
    pays = not backend.on_gpu and (pool.spaces.pixels or pool.is_remote)
    if pays and os.environ.get(OVERLAP_VARIABLE) != "0":
        return backend.threaded_learner(agent, state) or BackgroundLearner(backend.learner(agent, state))
    return backend.learner(agent, state)


def _first_cuda_uuid() -> str | None:
    """Every backend trains on CUDA's device 0. NVML numbers the cards differently, but knows this name."""
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
        failed = cuda.cuInit(0) or cuda.cuDeviceGet(ctypes.byref(device), 0) or cuda.cuDeviceGetUuid(raw, device)
    except (OSError, AttributeError):
        return None
    return None if failed else f"GPU-{uuid.UUID(bytes=raw.raw)}"
