import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from rldoctor.base.errors import UsageError
from rldoctor.cli import options, program
from rldoctor.cli.options import FailOn, Format
from rldoctor.cli.output import ask_before_trials, confirmation, finish, say

if TYPE_CHECKING:
    from rldoctor.model.findings import Finding


def fix(
    python: options.Python = None,
    apply: Annotated[bool, Option("--apply", help="Carry the plan out.")] = False,
    save: Annotated[
        bool, Option("--save", help="Also write the repair into the project's own files, so that it lasts.")
    ] = False,
    yes: options.Yes = False,
    run: program.Run = None,
    run_for: program.RunFor = "60s",
    budget: program.Budget = "10m",
    faster: Annotated[bool, Option("--faster", help="With --run: try variables that may speed it up.")] = False,
    project: program.ProjectFolder = None,
    only: Annotated[
        list[str] | None, Option(metavar="ID", help="Repair only these findings, even if they are warnings.")
    ] = None,
    skip: Annotated[list[str] | None, Option(metavar="ID", help="Do not repair these findings.")] = None,
    choose: Annotated[
        list[str] | None, Option(metavar="OPTION", help="Your answer, where a finding offers options.")
    ] = None,
    script: Annotated[Path | None, Option(metavar="FILE", help="Save the plan as a shell script.")] = None,
    dockerfile: Annotated[Path | None, Option(metavar="FILE", help="Save the plan as Dockerfile lines.")] = None,
    break_system_packages: Annotated[
        bool, Option("--break-system-packages", help="Repair an externally managed Python.")
    ] = False,
    static: options.Static = False,
    require_gpu: options.RequireGpu = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    gpu: options.Gpu = None,
    driver: options.DriverVersion = None,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
    fail_on: options.Threshold = FailOn.error,
    verbose: options.Verbose = False,
) -> None:
    """Show a repair; with --apply, make it."""
    from rldoctor.base.text.quantities import parse_duration
    from rldoctor.base.text.writing import write_signed
    from rldoctor.diagnose.diagnosis import Criteria
    from rldoctor.diagnose.preinstall.machine import described_driver
    from rldoctor.diagnose.trial.command import parse_command
    from rldoctor.readers.project.reading import find_project, find_target
    from rldoctor.registry.catalogue import known_ids
    from rldoctor.repair import session
    from rldoctor.repair.script import as_dockerfile, as_script

    if apply and (script or dockerfile):
        raise UsageError("--script and --dockerfile save a plan without carrying it out; leave out --apply")
    if faster and run is None:
        raise UsageError("--faster needs the command to speed up, given with --run")
    described = described_driver(gpu, driver) if gpu or driver else None
    command = parse_command(run, run_for)
    criteria = Criteria(
        static or bool(described),
        require_gpu,
        tuple(select or ()),
        tuple(ignore or ()),
        command,
        find_project(project, command),
    )
    request = session.Request(
        find_target(python, criteria.project),
        criteria.with_project_settings(),
        known_ids(only or ()),
        known_ids(skip or ()),
        tuple(choose or ()),
        break_system_packages,
        described,
        save=save,
    )
    asks = apply and not yes and bool(sys.stdin) and sys.stdin.isatty()
    dialogue = session.Dialogue(say, confirmation(yes), _ask if asks else lambda _: None)
    if criteria.command:
        from rldoctor.repair.search.planner import with_search

        ask_before_trials(criteria.command.folder, yes)
        request = with_search(request, say, parse_duration(budget, "--budget"), faster=faster)
    if apply:
        report = session.apply(request, dialogue)
    else:
        report, plan, diagnosis = session.dry_run(request)
        for path, render in ((script, as_script), (dockerfile, as_dockerfile)):
            if path:
                write_signed(path, render(plan, diagnosis.snapshot))
    finish(report, format, output, fail_on=fail_on, verbose=verbose)


def _ask(finding: "Finding") -> str | None:
    offered = finding.fix.options if finding.fix else []
    say(f"{finding.title}. {finding.cause}")
    for number, option in enumerate(["leave it", *offered]):
        say(f"  {number}: {option}")
    answer = typer.prompt("Which", type=int, default=0, err=True)
    return offered[answer - 1] if 0 < answer <= len(offered) else None
