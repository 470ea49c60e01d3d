import time
from pathlib import Path
from typing import Annotated

from typer import Option

from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import finish, say


def accept(
    python: options.Python = None,
    device: Annotated[
        str,
        Option(metavar="NAME", help="auto, cuda or cpu. With auto, a machine that has an NVIDIA driver must use it."),
    ] = "auto",
    only: Annotated[
        list[str] | None,
        Option(metavar="STEP", help="Run only these: check, snapshot, bench, watch, resume, gpu-tests or speed."),
    ] = None,
    time_limit: Annotated[str, Option(metavar="TIME", help="End within this time.")] = "8m",
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The archive of results. Default: a new .tar.gz in this folder."),
    ] = None,
    format: options.AsFormat = Format.text,
    started: Annotated[float | None, Option(hidden=True)] = None,  # a bundle's unpacking counts towards the limit
) -> None:
    """Run every proof of this machine, and leave the results in one archive.

    A step that fails does not stop the others. For a node with no network, see `rldoctor bundle`.
    """
    from rldoctor.base.text.quantities import parse_duration
    from rldoctor.readers.interpreter import find_python
    from rldoctor.workflows.bundle import acceptance

    deadline = (started or time.time()) + parse_duration(time_limit, "--time-limit")
    archive = output or acceptance.default_archive()
    request = acceptance.Request(find_python(python), archive, deadline, device, only or ())
    finish(acceptance.accept(request, say), format)
