"""Printing a report, asking a question, and leaving with the right status."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from rldoctor.base.errors import UsageError
from rldoctor.base.text.writing import write_signed, write_text
from rldoctor.cli.destinations import check_not_read, is_projects_own
from rldoctor.cli.options import FailOn, Format

if TYPE_CHECKING:
    from rldoctor.model.report import Report


def write(text: str, output: Path | None) -> None:
    """Write to the file that --output names, or else to standard output."""
    if not output:
        if sys.stdout is None:
            raise UsageError("standard output is closed, so there is nowhere to report to")
        sys.stdout.write(text)
        return
    check_not_read(output)
    takes_comments = not text.startswith(("{", "<"))
    if is_projects_own(output) and takes_comments:
        write_signed(output, text)
    else:
        write_text(output, text)


def show(
    report: "Report", format: Format, output: Path | None = None, *, verbose: bool = False, stderr: bool = False
) -> None:
    """A report that goes to a file in another format is also shown as text."""
    report = report.censored()
    if format is not Format.text:
        from rldoctor.report import render

        write(render(report, format.value), output)
        if not output:
            return
    from rich.console import Console

    from rldoctor.report import terminal

    console = Console(stderr=stderr, highlight=False, record=bool(output))
    terminal.show(report, console, verbose=verbose)
    if output and format is Format.text:
        write(console.export_text(), output)


def finish(
    report: "Report",
    format: Format,
    output: Path | None = None,
    *,
    fail_on: FailOn = FailOn.error,
    verbose: bool = False,
) -> NoReturn:
    show(report, format, output, verbose=verbose)
    raise typer.Exit(int(any(finding.severity in fail_on.severities for finding in report.findings)))


def say(text: str) -> None:
    """Progress goes to standard error, so that standard output holds the report alone."""
    from rldoctor.base.text.secrets import Censor
    from rldoctor.base.text.wording import printable

    typer.echo(f"rldoctor: {printable(Censor().text(text))}", err=True)


def confirmation(yes: bool) -> Callable[["Report"], bool] | None:
    def confirm(report: "Report") -> bool:
        if not sys.stdin or not sys.stdin.isatty():
            raise UsageError("there is no terminal to ask on, so nothing was changed; pass --yes")
        show(report, Format.text, stderr=True)
        return typer.confirm("Go on?", err=True)

    return None if yes else confirm


def ask_before_trials(folder: str, yes: bool) -> None:
    """Where this system can't keep a trial from every file, the user decides whether it may run."""
    from rldoctor.diagnose.trial.sandbox import unprotected_places

    if not (warning := unprotected_places(folder)):
        return
    say(warning)
    if yes:
        return
    if not sys.stdin or not sys.stdin.isatty():
        raise UsageError("there is no terminal to ask on, so the command was not run; pass --yes to accept that")
    if not typer.confirm("Run it?", err=True):
        raise UsageError("the command was not run")
