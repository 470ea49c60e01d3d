from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rldoctor.cli import options, program
from rldoctor.cli.options import Format
from rldoctor.cli.output import ask_before_trials, confirmation, finish, say


def setup(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="The project. Default: the working folder.")] = Path(),
    run: program.Run = None,
    run_for: program.RunFor = "60s",
    budget: program.SetupBudget = "10m",
    prefix: Annotated[
        Path | None, Option(metavar="PATH", help="Where to make the environment. Default: DIR/.venv.")
    ] = None,
    plan: Annotated[bool, Option("--plan", help="Only show the plan.")] = False,
    yes: options.Yes = False,
    lock: Annotated[Path | None, Option(metavar="FILE", help="Save the result as pinned requirements.")] = None,
    dockerfile: Annotated[Path | None, Option(metavar="FILE", help="Save the result as a Dockerfile.")] = None,
    with_: Annotated[
        list[str] | None, Option("--with", metavar="REQUIREMENT", help="Install this, whatever the project says.")
    ] = None,
    without: Annotated[list[str] | None, Option(metavar="NAME", help="Leave this package out.")] = None,
    python_version: Annotated[str | None, Option(metavar="X.Y", help="Build on this Python.")] = None,
    as_of: Annotated[str | None, Option(metavar="DATE", help="Take unpinned packages as of this day.")] = None,
    gpu: options.Gpu = None,
    driver: options.DriverVersion = None,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
    verbose: options.Verbose = False,
) -> None:
    """Build a new environment in which a project runs."""
    from rldoctor.repair.session import Dialogue
    from rldoctor.workflows.setup.request import Request
    from rldoctor.workflows.setup.session import set_up

    request = Request(
        folder=folder,
        prefix=prefix,
        run=run,
        run_for=run_for,
        budget=budget,
        gpu=gpu,
        driver=driver,
        lock=lock,
        dockerfile=dockerfile,
        plan_only=plan,
        with_=tuple(with_ or ()),
        without=tuple(without or ()),
        python_version=python_version,
        as_of=as_of,
    )
    if run and not plan:
        ask_before_trials(str(folder), yes)
    finish(set_up(request, Dialogue(say, confirmation(yes))), format, output, verbose=verbose)
