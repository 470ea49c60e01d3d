"""Why a run is slow: each cause with its evidence, a cure in the words of the library in use, and its gain."""

import os
from collections.abc import Iterator

from rldoctor.base.text.quantities import duration, figure
from rldoctor.model.findings import Finding, Severity, advice
from rldoctor.workflows.watch.profile import Line, Profile
from rldoctor.workflows.watch.resources import Point, Resources

_LEAST_SECONDS = 1.0  # a shorter profile is mostly noise
_LARGE_SHARE = 0.5
_NOTABLE_SHARE = 0.25
_LEAST_SECONDS_A_STEP_FOR_WORKERS = 0.0005  # a quicker step costs less than its message to a worker
_SMALL_NETWORK = 100_000
_LEAST_COMPILATIONS = 8
_LEAST_POINTS = 30
_IN_PARALLEL = {
    "stable_baselines3": "make_vec_env(ENV, n_envs={count}, vec_env_cls=SubprocVecEnv)",
    "ray.rllib": "config.env_runners(num_env_runners={count})",
    "tianshou": "SubprocVectorEnv([make_env] * {count})",
    "torchrl": "ParallelEnv({count}, make_env)",
    "gymnasium": "gymnasium.vector.AsyncVectorEnv([make_env] * {count})",
    "gym": "gym.vector.AsyncVectorEnv([make_env] * {count})",
}
_ON_THE_GPU = {
    "stable_baselines3": 'pass device="cuda" to the model',
    "ray.rllib": "set config.learners(num_gpus_per_learner=1)",
    "torch": 'move the model and its batches with .to("cuda")',
}


def find_causes(profile: Profile, resources: Resources, card: str | None) -> Iterator[Finding]:
    """Yield the causes of slowness that the profile shows. `card` names a GPU that the run could use."""
    if profile.seconds < _LEAST_SECONDS:
        return
    yield from _threads(profile, resources)
    yield from _simulator(profile, resources)
    yield from _rendering(profile, resources, card)
    yield from _compiling(profile)
    yield from _device(profile, card)
    yield from _own_code(profile)


def _at_most(share: float) -> str:
    """Give the gain if that share of the time took none."""
    return f"That could make the run at most {1 / max(1 - share, 0.01):.1f} times as fast."


def _in_its_words(words: dict[str, str], profile: Profile, otherwise: str) -> str:
    """Return the text for the first library that the run uses."""
    for module, text in words.items():
        if module in profile.modules:
            return text
    return otherwise


def _place(line: Line) -> str:
    return f"{os.path.basename(line.file)}, line {line.line} (`{line.code[:80]}`)"


def _threads(profile: Profile, resources: Resources) -> Iterator[Finding]:
    threads = profile.torch_threads
    cores = resources.cores
    network = profile.shares["learning"] + profile.shares["acting"]
    if profile.device != "cpu" or network < _NOTABLE_SHARE or threads < 2:
        return
    idle = max((os.cpu_count() or 1) - resources.load_before, 1)
    if threads > cores + 0.5:
        whose = "its container's quota allows" if resources.is_limited_by_quota else "the job may use"
        limit = f"{whose} {cores:g} of the cores"
    elif threads >= 4 and threads > 2 * idle:
        limit = f"other jobs leave only {idle:.0f} of the cores idle"
        cores = idle
    else:
        return
    count = max(int(cores), 1)
    yield Finding(
        "warning",
        "More threads than cores",
        f"torch runs {threads} threads, and {limit}, so they wait for each other. The network takes "
        f"{network:.0%} of the time. {_at_most(network)}",
        advice(f"call torch.set_num_threads({count}), or set the variable", f"export OMP_NUM_THREADS={count}"),
        id="slow-threads",
    )


def _simulator(profile: Profile, resources: Resources) -> Iterator[Finding]:
    share = profile.shares["environment"]
    cores = int(resources.cores)
    if share < _LARGE_SHARE or not profile.steps:
        return
    each_step = share * profile.seconds / profile.steps
    cause = f"The simulator takes {share:.0%} of the time, at {figure(1000 * each_step)} ms a step."
    if profile.stepping_processes <= 1 and cores > 1 and each_step >= _LEAST_SECONDS_A_STEP_FOR_WORKERS:
        way = _in_its_words(_IN_PARALLEL, profile, "one worker process for each of {count} cores").format(count=cores)
        cause += f" It runs in one process, and the job has {cores} cores. {_at_most(share * (1 - 1 / cores))}"
        fix = advice(f"step several environments in parallel, with {way}")
        yield Finding("warning", "One simulator runs at a time, beside idle cores", cause, fix, id="slow-simulator")
    else:
        fix = advice("make each step cheaper, or give more cores to more parallel environments")
        yield Finding("info", "The simulator is the limit", f"{cause} {_at_most(share)}", fix, id="slow-simulator")


def _rendering(profile: Profile, resources: Resources, card: str | None) -> Iterator[Finding]:
    share = profile.shares["rendering"]
    drawn = f"Drawing {profile.frames:,} frames took {share:.0%} of the time."
    if share >= _NOTABLE_SHARE and profile.has_window:
        fix = advice('leave out render_mode="human" and the calls of render() while you train')
        cause = f"{drawn} They go to a window, which is often held to a screen's pace. {_at_most(share)}"
        yield Finding("warning", "It trains with a window open", cause, fix, id="slow-rendering")
    elif share >= _NOTABLE_SHARE:
        fix = advice("unless the agent learns from these pictures, record only a few episodes, and smaller frames")
        severity: Severity = "warning" if share >= _LARGE_SHARE else "info"
        yield Finding(
            severity, "Much of the time goes into frames", f"{drawn} {_at_most(share)}", fix, id="slow-rendering"
        )
    simulating = share + profile.shares["environment"]
    if resources.renders_in_software and card and simulating >= _NOTABLE_SHARE:
        cause = f"Mesa's llvmpipe draws on the CPU, beside the {card}. {_at_most(simulating)}"
        fix = advice("render through the driver's EGL; `rldoctor check` tries each way", "export MUJOCO_GL=egl")
        yield Finding("warning", "Frames are drawn in software", cause, fix, id="slow-software-rendering")


def _compiling(profile: Profile) -> Iterator[Finding]:
    share = profile.shares["compiling"]
    if share < _NOTABLE_SHARE or not profile.compiled_to_the_end or profile.compilations < _LEAST_COMPILATIONS:
        return
    cause = f"It compiled {profile.compilations:,} times, to the very end, which took {share:.0%} of the time."
    if profile.lines:
        cause += f" Most of the run is at {_place(profile.lines[0])}."
    cause += f" A compiled function is compiled anew for each shape or static value that it is given. {_at_most(share)}"
    how = "JAX_LOG_COMPILES=1 names each" if "jax" in profile.modules else "pass tensors, and no Python numbers"
    fix = advice(f"pad arrays to a fixed shape, and make each compiled function once, outside the loop; {how}")
    yield Finding("warning", "It compiles again and again", cause, fix, id="slow-compiling")


def _device(profile: Profile, card: str | None) -> Iterator[Finding]:
    network = profile.shares["learning"] + profile.shares["acting"]
    is_small = 0 < profile.parameters < _SMALL_NETWORK
    if not card or not profile.device:
        return
    if profile.device == "cpu":
        if network >= _LARGE_SHARE and not is_small:
            cause = f"The network takes {network:.0%} of the time on the CPU, beside the {card}. {_at_most(network)}"
            fix = advice(_in_its_words(_ON_THE_GPU, profile, "see what `rldoctor check` says of the framework's build"))
            yield Finding("warning", "The model was left on the CPU", cause, fix, id="slow-model-on-cpu")
        return
    if is_small and network >= _NOTABLE_SHARE:
        cause = (
            f"It has {profile.parameters:,} weights, so the GPU mostly waits for the next call. "
            f"It takes {network:.0%} of the time. {_at_most(network)}"
        )
        fix = advice('try device="cpu", or act for many environments in each call')
        yield Finding("info", "The network is too small to gain from the GPU", cause, fix, id="slow-small-network")
    waiting = sum(line.share for line in profile.gpu_waits)
    if waiting >= _NOTABLE_SHARE:
        cause = (
            f"{waiting:.0%} of the time is spent where a value is copied off the GPU, most of it at "
            f"{_place(profile.gpu_waits[0])}. The CPU stands still there until the GPU is done. {_at_most(waiting)}"
        )
        fix = advice("keep losses and statistics as tensors, and read them only when you log")
        yield Finding("info", "It waits for the GPU at every step", cause, fix, id="slow-gpu-wait")


def _own_code(profile: Profile) -> Iterator[Finding]:
    share = profile.shares["other"]
    if share >= _LARGE_SHARE and profile.lines and profile.lines[0].share >= _NOTABLE_SHARE:
        slowest = profile.lines[0]
        cause = (
            f"{share:.0%} of the time goes neither to the simulator nor to the network. {_place(slowest)} takes "
            f"{slowest.share:.0%}. {_at_most(min(share, slowest.share))}"
        )
        fix = advice("look at that line for a copy, a conversion or a wait that need not happen at every step")
        yield Finding("info", "Most of the time goes elsewhere", cause, fix, id="slow-own-code")


def memory_runs_out(points: list[Point], goal_steps: int | None) -> Finding | None:
    """Warn only of growth that has gone on evenly through both of the last two thirds of the run."""
    stepping = [point for point in points if point.steps]
    if len(stepping) < _LEAST_POINTS:
        return None
    first = stepping[len(stepping) // 3]
    middle = stepping[2 * len(stepping) // 3]
    last = stepping[-1]
    if not first.steps < middle.steps < last.steps:
        return None
    earlier = (middle.memory - first.memory) / (middle.steps - first.steps)
    growth = (last.memory - middle.memory) / (last.steps - middle.steps)
    if last.memory - middle.memory < 10e6 or not earlier / 2 < growth < 2 * earlier:
        return None
    steps_left = last.memory_left / growth
    seconds_left = steps_left * (last.seconds - middle.seconds) / (last.steps - middle.steps)
    if goal_steps:
        is_before_the_goal = last.steps + steps_left < goal_steps
    else:
        is_before_the_goal = seconds_left < 3600
    if not is_before_the_goal:
        return None
    cause = (
        f"It grows by {growth / 1000:,.1f} kB a step. If that goes on, none is left after "
        f"{last.steps + steps_left:,.0f} steps, in {duration(seconds_left)}."
    )
    fix = advice("make the replay buffer smaller, store frames as uint8, and detach tensors before keeping them")
    return Finding("warning", "Memory will run out", cause, fix, id="memory-runs-out")
