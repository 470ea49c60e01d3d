"""What of a running loop goes into a checkpoint, and how it comes back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import numpy as np

from .arrays import Arrays
from .checkpoints import Checkpoint
from .errors import NotFiniteError, UsageError
from .job import Job
from .loop import Loop
from .manifest import Manifest

_FRAMES_PER_PART = 20_000  # so that saving a large replay needs little memory
_SHAPING_SETTINGS = ("hidden_units", "num_atoms", "quantile_embedding_dim")


def manifest_of(job: Job, loop: Loop, *, with_simulators: bool) -> Manifest:
    return Manifest(
        agent=job.agent,
        env=str(job.env),
        seed=job.seed or 0,
        backend=job.backend,
        settings=asdict(loop.settings),
        steps=loop.steps,
        updates=loop.updates,
        episodes=loop.episodes,
        learning_starts=loop.learning_starts,
        envs=loop.pool.size,
        rng=dict(loop.rng.bit_generator.state),
        simulators=loop.pool.save() if with_simulators else [None] * loop.pool.size,
        precision=loop.agent.ops.precision,
    )


def parts_of(loop: Loop, *, with_replay: bool) -> Iterator[tuple[str, Arrays]]:
    """Raises NotFiniteError rather than save weights that have diverged."""
    state = loop.learner.save()
    if not all(np.isfinite(array).all() for array in state.values()):
        raise NotFiniteError(f"the weights are not finite after {loop.updates:,} updates; lower learning_rate")
    yield "learner", state
    if not with_replay:
        return
    yield "replay", {**loop.replay.arrays(), "stacks": loop.replay.read_observations(), "scores": loop.scores}
    for first, end in loop.replay.filled():
        for start in range(first, end, _FRAMES_PER_PART):
            yield f"frames-{start}", {"frames": loop.replay.frames.read(start, min(start + _FRAMES_PER_PART, end))}


def continuing(job: Job, saved: Manifest, notice: Callable[[str], None]) -> Job:
    """Fill in what the job leaves unsaid from the checkpoint. A flag that can have no effect is refused or named."""
    fixed: list[tuple[str, object, object]] = [("agent", job.agent, saved.agent), ("env", job.env, saved.env)]
    fixed += [(name, job.settings.get(name), saved.settings.get(name)) for name in _SHAPING_SETTINGS]
    for name, asked, value in fixed:
        if asked is not None and asked != value:
            raise UsageError(f"{job.output} holds a run with {name} {value}, not {asked}; choose another --output")
    if job.seed not in (None, saved.seed):
        notice(f"--seed {job.seed} is ignored, as the run began with seed {saved.seed}; choose another --output for it")
    if job.steps and job.steps <= saved.steps:
        notice(f"the run already has {saved.steps:,} steps, and --steps {job.steps:,} is a total, so none are added")
    return replace(
        job,
        env=saved.env,
        seed=saved.seed,
        precision=job.precision or saved.precision,
        settings={**saved.settings, **job.settings},
    )


def restore_loop(loop: Loop, checkpoint: Checkpoint, notice: Callable[[str], None]) -> None:
    manifest = checkpoint.manifest
    loop.steps, loop.updates, loop.episodes = manifest.steps, manifest.updates, manifest.episodes
    loop.rng.bit_generator.state = manifest.rng
    saved, live = checkpoint.arrays("replay") if checkpoint.parts("replay") else {}, loop.replay.arrays()
    if not all(name in saved and saved[name].shape == array.shape for name, array in live.items()):
        why = "its size or scheme has changed" if saved else "it was not saved (see --save-replay)"
        notice(f"refilling the replay before learning goes on: {why}")
        loop.learning_starts = loop.steps + loop.settings.min_replay_history
        loop.begin()
        return
    refill_began = manifest.learning_starts - manifest.settings["min_replay_history"]
    loop.learning_starts = refill_began + loop.settings.min_replay_history
    for name, array in live.items():
        array[...] = saved[name]
    for part in checkpoint.parts("frames-"):
        frames = checkpoint.arrays(part)["frames"]
        loop.replay.frames.write(int(part.partition("-")[2]) + np.arange(len(frames)), frames)
    states = [state for state in manifest.simulators if state]
    if len(states) == loop.pool.size and all(loop.pool.save()):
        loop.pool.restore(states)
        loop.scores = saved["scores"].copy()
    else:
        loop.begin()
