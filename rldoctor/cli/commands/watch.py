import contextlib
import os
from typing import Annotated

import typer
from typer import Argument, Option

from rldoctor.base.errors import UsageError
from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import say, show

CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def watch(
    command: Annotated[list[str] | None, Argument(metavar="[-- CMD]", help="Your training command.")] = None,
    pid: Annotated[int | None, Option(min=1, metavar="N", help="Attach to a running process instead.")] = None,
    duration: Annotated[
        str | None,
        Option(
            metavar="TIME", help="With --pid: how long to look. Default: 3s if watch started it, else until Ctrl-C."
        ),
    ] = None,
    goal_steps: Annotated[
        str | None, Option(metavar="N", help="Say how long this many steps take, such as 10M.")
    ] = None,
    observe: Annotated[
        bool, Option(help="Count steps and sample stacks inside the program's Python processes.")
    ] = True,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
) -> None:
    """Run your own training, and say where its time goes and how it uses the GPU.

    Its output, signals and exit status pass through. A report in another format than text takes standard output,
    unless it goes to a file; the command's output then goes to standard error.
    """
    from rldoctor.base.text.quantities import parse_duration, parse_steps
    from rldoctor.workflows.watch.watch import is_failure, watch_command, watch_process

    if bool(command) == bool(pid):
        raise UsageError("give either a command, as in `rldoctor watch -- python train.py`, or --pid")
    goal = parse_steps(goal_steps, "--goal-steps") if goal_steps else None
    if not command:
        seconds = parse_duration(duration, "--duration") if duration else None
        show(watch_process(pid or 0, seconds, goal), format, output)
        return
    needs_stdout = format is not Format.text and not output
    report, status = watch_command(command, say, keep_stdout_clear=needs_stdout, observe=observe, goal_steps=goal)
    try:
        show(report, format, output, stderr=True)
        if is_failure(status):
            _offer_a_repair(command, status)
    except (OSError, SystemExit):  # rich leaves a broken pipe with SystemExit
        # Nobody reads, as after `| head`. The status is still the command's, so nothing may fail at exit.
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    raise typer.Exit(status)


def _offer_a_repair(command: list[str], status: int) -> None:
    """The line is printed apart from the report, so that it is never folded and can be copied whole."""
    from rldoctor.base.text.wording import printable
    from rldoctor.workflows.watch.offer import fix_line

    say(f"the command failed with status {status}. To look for a repair, run:")
    typer.echo(f"  {printable(fix_line(command))}", err=True)
