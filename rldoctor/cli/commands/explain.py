import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import Annotated, BinaryIO

from typer import Argument, Option

from rldoctor.base.errors import UsageError
from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import finish, say

_FINDING_ID = re.compile(r"[a-z0-9]+(-[a-z0-9]+)+")


def explain(
    what: Annotated[
        str,
        Argument(
            metavar="[FILE|-|ID]", help="A log or a report, - for standard input (the default), or a finding's id."
        ),
    ] = "-",
    python: Annotated[
        str | None, Option(metavar="PATH", help="Examine this environment too, to tell the likely causes apart.")
    ] = None,
    static: options.Static = False,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
    verbose: options.Verbose = False,
) -> None:
    """Explain an error log, a pasted report, or a finding's id."""
    from rldoctor.diagnose.diagnosis import Criteria, examine
    from rldoctor.model.report import Report
    from rldoctor.readers.interpreter import find_python
    from rldoctor.registry.catalogue import explain_id, meanings
    from rldoctor.workflows.explain.answers import explain_in_environment, explain_pasted

    if not os.path.exists(what) and (_FINDING_ID.fullmatch(what) or what in meanings()):
        finish(Report([explain_id(what)]), format, output, verbose=True)
    diagnosis = examine(find_python(python), Criteria(static)) if python else None
    with _opened(what) as stream:
        report = explain_in_environment(stream, diagnosis) if diagnosis else explain_pasted(stream)
    finish(report, format, output, verbose=verbose)


@contextlib.contextmanager
def _opened(file: str) -> Iterator[BinaryIO]:
    if file == "-":
        if sys.stdin is None:
            raise UsageError("standard input is closed; name a file to explain")
        if sys.stdin.isatty():
            say(f"paste the log, then press {'Ctrl-Z and Enter' if sys.platform == 'win32' else 'Ctrl-D'}")
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as stream:
            yield stream
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from error
