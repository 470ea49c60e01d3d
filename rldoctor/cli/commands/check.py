from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rldoctor.base.errors import UsageError
from rldoctor.cli import options, program
from rldoctor.cli.options import FailOn, Format
from rldoctor.cli.output import ask_before_trials, finish, say


def check(
    python: options.Python = None,
    run: program.Run = None,
    run_for: program.RunFor = "60s",
    yes: options.Yes = False,
    project: program.ProjectFolder = None,
    static: options.Static = False,
    require_gpu: options.RequireGpu = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    file: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Vet a requirements, project, lock, conda, Docker or compose file."),
    ] = None,
    resolve: Annotated[
        bool, Option("--resolve", help="With --file: also use the file's indexes, and build what has no wheel.")
    ] = False,
    offline: Annotated[bool, Option("--offline", help="With --file: use the tables alone, and no index.")] = False,
    snapshot: Annotated[Path | None, Option(metavar="FILE", help="Diagnose a saved snapshot.")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Examine every node of a Ray cluster.")] = None,
    gpu: options.Gpu = None,
    driver: options.DriverVersion = None,
    python_version: options.PythonVersion = None,
    platform: options.Platform = None,
    format: options.AsFormat = Format.text,
    output: options.Output = None,
    fail_on: options.Threshold = FailOn.error,
    verbose: options.Verbose = False,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="The same as --file, for hooks that pass names.")
    ] = None,
) -> None:
    """Name what is wrong. Changes nothing."""
    from rldoctor.diagnose.diagnosis import Criteria, examine, judge

    paths = [*(file or []), *(files or [])]
    if sum(map(bool, (paths, snapshot, ray))) > 1:
        raise UsageError("give only one of --file, --snapshot and --ray")
    if (run is not None or project) and (paths or snapshot or ray):
        raise UsageError("--run and --project do not go with --file, --snapshot or --ray")
    if ray and (gpu or driver):
        raise UsageError("--ray examines each node's own card, so --gpu and --driver do not go with it")
    if not paths and (resolve or python_version or platform):
        raise UsageError("--resolve, --python-version and --platform go with --file")
    if resolve and offline:
        raise UsageError("--resolve and --offline contradict each other")
    criteria = Criteria(static, require_gpu, tuple(select or ()), tuple(ignore or ())).with_project_settings()
    described = None
    if (gpu or driver) and not paths:
        from rldoctor.diagnose.preinstall.machine import described_driver

        described = described_driver(gpu, driver)
    if paths:
        from rldoctor.diagnose.preinstall.machine import describe_machine
        from rldoctor.diagnose.preinstall.vetting import Depth, vet_files

        machine = describe_machine(python, gpu, driver, python_version, platform)
        depth: Depth = "builds" if resolve else "index"
        report = vet_files(paths, machine, criteria, depth="tables" if offline else depth, say=say)
    elif snapshot:
        from rldoctor.diagnose.collect.loading import load_snapshot

        saved = load_snapshot(snapshot)
        saved.driver = described or saved.driver
        report = judge(saved, criteria).report()
    elif ray:
        from rldoctor.workflows.fleet.cluster import check_cluster

        report = check_cluster(ray, python, criteria)
    else:
        from dataclasses import replace

        from rldoctor.diagnose.trial.command import parse_command
        from rldoctor.readers.project.reading import find_project, find_target

        command = parse_command(run, run_for)
        if command:
            ask_before_trials(command.folder, yes)
        static = static or bool(described)  # what runs here says nothing about a described card
        criteria = replace(criteria, static=static, command=command, project=find_project(project, command))
        report = examine(find_target(python, criteria.project), criteria, driver=described).report_with_next_step()
    finish(report, format, output, fail_on=fail_on, verbose=verbose)
