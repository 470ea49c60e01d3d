from typing import Annotated

from typer import Option

from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import confirmation, finish


def undo(
    python: options.Python = None,
    yes: options.Yes = False,
    force: Annotated[
        bool, Option("--force", help="Go on in spite of later changes, and set changed files aside.")
    ] = False,
    list_: Annotated[bool, Option("--list", help="List the repairs that can be undone.")] = False,
    prune: Annotated[bool, Option("--prune", help="Delete all backups but those that --keep spares.")] = False,
    keep: Annotated[int, Option(min=0, metavar="N", help="With --prune: how many of the newest to keep.")] = 0,
    format: options.AsFormat = Format.text,
) -> None:
    """Restore the state before the last repair."""
    from rldoctor.readers.interpreter import find_python
    from rldoctor.repair import undo as repairs

    target = find_python(python)
    if list_:
        report = repairs.list_backups(target)
    elif prune:
        report = repairs.prune_backups(target, keep, confirmation(yes))
    else:
        report = repairs.undo(target, confirmation(yes), force=force)
    report.heading = [target]
    finish(report, format)
