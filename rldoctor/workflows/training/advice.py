"""What the figures of a run mean for the user's own training."""

from collections.abc import Iterator

from rldoctor.base.system.folders import is_within
from rldoctor.base.text.quantities import duration
from rldoctor.model.findings import Finding, advice
from rldoctor.workflows.training.results import Run
from rldoctor.workflows.watch.advice import card_advice

HOSTED_HOURS = 12
_LASTING_FOLDERS = {"colab": ("/content/drive", "/content/gdrive"), "kaggle": ("/kaggle/working",)}
_CURES = {
    "environment": "run several copies with --envs N, or on a cluster with --ray; a faster GPU will not help",
    "acting": "act for more environments at once, with --envs N",
    "transfer": "use smaller observations, or a GPU with room for the replay",
}


def bench_advice(run: Run, goal: int | None, hosted: str | None) -> Iterator[Finding]:
    rate = run.speed.steps_per_second
    name = run.backend
    if run.speed.split:
        yield _bottleneck(run, run.speed.split)
    if goal and rate:
        cause = f"At {rate:,.1f} steps a second with {name}, {goal:,} steps take {duration(goal / rate)}."
        yield Finding("info", f"The goal is {duration(goal / rate)} away", cause, id="time-to-goal")
        yield from will_not_fit(goal / rate, hosted)
    cpu = run.cpu_steps_per_second
    if cpu and rate:
        cause = f"{name} makes {rate:,.0f} steps a second on the GPU and {cpu:,.0f} on the CPU."
        if cpu >= rate:
            fix = advice("train this environment with --device cpu; small networks gain nothing from a GPU")
            yield Finding("info", "The CPU is faster here", cause, fix, id="cpu-is-faster")
        else:
            yield Finding("info", f"The GPU is {rate / cpu:.1f} times as fast as the CPU", cause, id="gpu-speed-up")
    yield from card_advice(run.nvml)


def _bottleneck(run: Run, split: dict[str, float]) -> Finding:
    phase = max(split, key=split.__getitem__)
    part = "the environment" if phase == "environment" else phase
    cause = f"With {run.backend}, {split[phase]:.0%} of the time goes to {part}."
    shareable = split["environment"] + split["acting"]
    if run.scaling:
        rates = ", ".join(f"{workers} make {rate:,.0f}" for workers, rate in run.scaling.points)
        cause += f" In worker processes: {rates} steps a second."
    elif phase == "learning" and shareable < 0.5:
        cause += f" More environments could make it at most {1 / (1 - shareable):.1f} times as fast."
    images_on_the_cpu = run.device == "cpu" and run.started and run.started.pixels
    fix = None
    if phase in _CURES:
        fix = advice(_CURES[phase])
    elif images_on_the_cpu:
        fix = advice("a GPU speeds this up")
    return Finding("info", f"The bottleneck is {part}", cause, fix, id="bottleneck")


def will_not_fit(seconds: float, hosted: str | None) -> Iterator[Finding]:
    if hosted and seconds > HOSTED_HOURS * 3600:
        cause = (
            f"It needs about {duration(seconds)}, and {hosted.title()} ends a session after {HOSTED_HOURS} hours "
            "at most."
        )
        fix = advice("train with --time-limit 11h30m, and run the same command again in each new session")
        yield Finding("warning", "The run will not fit in one session", cause, fix, id="run-exceeds-session")


def will_be_wiped(folder: str, hosted: str | None) -> Iterator[Finding]:
    if hosted and not any(is_within(folder, lasting) for lasting in _LASTING_FOLDERS[hosted]):
        cause = f"{hosted.title()} deletes {folder} when the session ends."
        first = ", after mounting Google Drive" if hosted == "colab" else ""
        fix = advice(f"write under {_LASTING_FOLDERS[hosted][0]}{first}")
        yield Finding("warning", "The output folder will be wiped", cause, fix, id="output-not-kept")
