import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rldoctor.base.errors import UsageError
from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import finish, say


def play(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run's folder, or one checkpoint.")],
    episodes: Annotated[int, Option(min=1, metavar="N", help="How many to play.")] = 1,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="Record an MP4. Default, with no screen: play.mp4 in DIR.")
    ] = None,
    render: Annotated[bool, Option(help="Show or record the play, as well as score it.")] = True,
    python: options.Python = None,
    backend: options.Backend = None,
    device: options.Device = "auto",
    seed: options.Seed = None,
    timeout: options.Timeout = "2m",
    format: options.AsFormat = Format.text,
) -> None:
    """Score and show a run's newest checkpoint."""
    from rldoctor.base.text.quantities import parse_duration
    from rldoctor.cli.progress import progress
    from rldoctor.readers.interpreter import find_python
    from rldoctor.trainer.job import Job
    from rldoctor.trainer.run_folder import checkpoints_to_play
    from rldoctor.workflows.training import long_runs
    from rldoctor.workflows.training.jobs import validated
    from rldoctor.workflows.training.target_python import TargetPython

    if not checkpoints_to_play(folder):
        raise UsageError(f"there is no checkpoint in {folder}")
    screen = sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if video or (render and not screen):
        video = long_runs.video_path(folder, video)
    job = Job(
        "play",
        backend or "",
        device=device,
        seed=seed,
        output=str(folder.absolute()),
        episodes=episodes,
        video=str(video) if video else None,
        window=render and not video,
    )
    job, patience = validated(job), parse_duration(timeout, "--timeout")
    target = TargetPython(find_python(python), say)
    with progress("rldoctor play") as listen:
        report = long_runs.play(target, job, listen, patience)
    finish(report, format)
