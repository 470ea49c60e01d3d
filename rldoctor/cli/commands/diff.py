from pathlib import Path
from typing import Annotated

from typer import Argument

from rldoctor.base.errors import UsageError
from rldoctor.cli import options
from rldoctor.cli.options import FailOn, Format
from rldoctor.cli.output import finish


def diff(
    snapshots: Annotated[list[Path], Argument(metavar="FILE...", help="Two or more snapshots, or a folder of them.")],
    require_gpu: options.RequireGpu = False,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
    fail_on: options.Threshold = FailOn.error,
) -> None:
    """Compare snapshots, with the differences that matter first."""
    from rldoctor.diagnose.collect.loading import load_snapshot
    from rldoctor.diagnose.diagnosis import Criteria
    from rldoctor.workflows.fleet.comparison import compare

    paths = [path for given in snapshots for path in (sorted(given.glob("*.json")) if given.is_dir() else [given])]
    if len(paths) < 2:
        raise UsageError("diff needs at least two snapshots")
    distinct = len({path.name for path in paths}) == len(paths)
    loaded = ((path.name if distinct else str(path), load_snapshot(path)) for path in paths)
    finish(compare(loaded, Criteria(require_gpu=require_gpu).with_project_settings()), format, output, fail_on=fail_on)
