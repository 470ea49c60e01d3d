"""A profile as the tables, curves and sentences of a report."""

import os
from itertools import pairwise

from rldoctor.base.text.quantities import duration, figure
from rldoctor.base.text.wording import counted, listed
from rldoctor.model.report import Curve, Table
from rldoctor.workflows.watch.profile import Profile
from rldoctor.workflows.watch.resources import Point

_BAR_WIDTH = 30
_LEAST_SHARE_SHOWN = 0.02


def tables(profile: Profile) -> list[Table]:
    shares = [["Time", "Share", ""]]
    for name, share in profile.shares.items():
        shares.append([name, f"{share:.0%}", "#" * round(share * _BAR_WIDTH)])
    lines = [["Your slowest lines", "Share", ""]]
    for line in profile.lines:
        if line.share >= _LEAST_SHARE_SHOWN:
            lines.append([f"{os.path.basename(line.file)}:{line.line}", f"{line.share:.0%}", line.code[:60]])
    if len(lines) > 1:
        return [shares, lines]
    return [shares]


def curves(points: list[Point]) -> dict[str, Curve]:
    """Return the curves of speed and memory.

    An observer reports every few seconds, so the speed is taken between the points at which the count changed.
    """
    changes = [later for earlier, later in pairwise(points) if later.steps > earlier.steps]
    speed = []
    for start, end in pairwise(changes):
        rate = (end.steps - start.steps) / (end.seconds - start.seconds)
        speed.append((end.seconds, rate))
    memory = [(point.seconds, point.memory / 1e6) for point in points]
    return {"Steps a second, by second": speed, "Memory (MB), by second": memory}


def seconds_to_goal(profile: Profile, goal_steps: int | None) -> float | None:
    if goal_steps and profile.steps_per_second:
        return goal_steps / profile.steps_per_second
    return None


def summary(profile: Profile, goal_steps: int | None) -> str:
    rates = []
    for count, noun in ((profile.steps, "step"), (profile.updates, "update")):
        if count:
            rates.append(f"{counted(count, noun)} ({figure(count / profile.seconds)} a second)")
    sentences = []
    if rates:
        sentences.append(f"It took {listed(rates)} in {duration(profile.seconds)}.")
    sentences.append(f"The largest share of the time is `{profile.bottleneck}`.")
    seconds = seconds_to_goal(profile, goal_steps)
    if seconds:
        sentences.append(f"At this speed, {goal_steps:,} steps take {duration(seconds)}.")
    return " ".join(sentences)
