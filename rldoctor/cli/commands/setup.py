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
    budget: program.Budget = "10m",
    prefix: Annotated[
        Path | None, Option(metavar="PATH", help="Where to make the environment. Default: DIR/.venv.")
    ] = None,
    plan: Annotated[bool, Option("--plan", help="Only show the plan.")] = False,
    yes: options.Yes = False,
    lock: Annotated[Path | None, Option(metavar="FILE", help="Save the result as pinned requirements.")] = None,
    dockerfile: Annotated[Path | None, Option(metavar="FILE", help="Save the result as a Dockerfile.")] = None,
    gpu: options.Gpu = None,
    driver: options.DriverVersion = None,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
    verbose: options.Verbose = False,
) -> None:
    """Build a new environment in which a project runs."""
    from rldoctor.repair.session import Dialogue
    from rldoctor.workflows.setup.session import Request, set_up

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
    )
    if run and not plan:
        ask_before_trials(str(folder), yes)
    finish(set_up(request, Dialogue(say, confirmation(yes))), format, output, verbose=verbose)
