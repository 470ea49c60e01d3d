import re
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from rldoctor.base.errors import UsageError
from rldoctor.cli import options
from rldoctor.cli.help import Command
from rldoctor.cli.options import Format
from rldoctor.cli.output import ask_before_trials, finish, say, write

if TYPE_CHECKING:
    from rldoctor.workflows.matrix.cells import Cell

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="List, export and run combinations for CI.")
File = Annotated[Path, Argument(metavar="FILE", help="A TOML file with a [matrix] table.")]
Offline = Annotated[bool, Option("--offline", help="Do not ask the index about packages that the tables lack.")]


class System(str, Enum):
    github = "github"
    gitlab = "gitlab"


def _cells(file: Path, *machine: str | None) -> "list[Cell]":
    from rldoctor.workflows.matrix.cells import read_cells

    return read_cells(file, dict(zip(("gpu", "driver", "python", "platform"), machine, strict=True)))


@app.command("list", cls=Command)
def list_cells(
    file: File,
    gpu: options.Gpu = None,
    driver: options.DriverVersion = None,
    python_version: options.PythonVersion = None,
    platform: options.Platform = None,
    offline: Offline = False,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
) -> None:
    """Show which cells can work, and why the others can't."""
    from rldoctor.workflows.matrix.description import grid
    from rldoctor.workflows.matrix.expectations import expect

    results = expect(_cells(file, gpu, driver, python_version, platform), offline=offline, say=say)
    finish(grid(results, str(file), failures_are_errors=False), format, output)


@app.command(cls=Command)
def export(
    file: File,
    system: Annotated[System, Option("--format", metavar="FORMAT", help="github or gitlab.")] = System.github,
    gpu: options.Gpu = None,
    driver: options.DriverVersion = None,
    python_version: options.PythonVersion = None,
    platform: options.Platform = None,
    offline: Offline = False,
    output: options.Output = None,
) -> None:
    """Write the cells that can work, for GitHub Actions or GitLab."""
    from rldoctor.workflows.matrix import description as matrix_report
    from rldoctor.workflows.matrix.expectations import expect

    cells = _cells(file, gpu, driver, python_version, platform)
    write(matrix_report.export(cells, expect(cells, offline=offline, say=say), system.value), output)


@app.command(cls=Command)
def run(
    file: File,
    test: Annotated[
        list[str] | None, Argument(metavar="[-- CMD]", help="Your own test command, run in each environment.")
    ] = None,
    bench: Annotated[bool, Option("--bench", help="Run a short bench in each environment.")] = False,
    static: options.Static = False,
    jobs: Annotated[int, Option("--jobs", "-j", min=1, metavar="N", help="Cells at a time.")] = 2,
    shard: Annotated[str, Option(metavar="I/N", help="Run the Ith of N equal shares.")] = "1/1",
    cell: Annotated[str | None, Option(metavar="ID", help="Run only this cell of an export.")] = None,
    resume: Annotated[bool, Option("--resume", help="Keep the results of cells that have been run.")] = False,
    keep: Annotated[bool, Option("--keep", help="Do not delete the environments.")] = False,
    timeout: Annotated[str, Option(metavar="TIME", help="For the bench and for the test command.")] = "30m",
    yes: options.Yes = False,
    gpu: options.Gpu = None,
    driver: options.DriverVersion = None,
    python_version: options.PythonVersion = None,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
) -> None:
    """Build and check a real environment for each cell."""
    from rldoctor.base.text.quantities import parse_duration
    from rldoctor.workflows.matrix.description import grid
    from rldoctor.workflows.matrix.runner import Runner

    share = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not share or not 1 <= int(share[1]) <= int(share[2]):
        raise UsageError(f"--shard must be like 2/4, not {shard!r}")
    cells = [each for each in _cells(file, gpu, driver, python_version, None) if cell in (None, each.id)]
    if not cells:
        raise UsageError(f"{file} has no cell {cell}")
    if test:
        ask_before_trials(".", yes)
    runner = Runner(tuple(test or ()), bench, static, resume, keep, parse_duration(timeout, "--timeout"), say)
    results = runner.run_all(cells[int(share[1]) - 1 :: int(share[2])], jobs)
    finish(grid(results, str(file), failures_are_errors=True), format, output)
