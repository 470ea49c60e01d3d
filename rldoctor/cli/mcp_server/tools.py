"""The tools. Each one's docstring is the description that an agent reads."""

import os

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from rldoctor.cli.mcp_server import parameters as given
from rldoctor.cli.mcp_server.child import Call, Options, run
from rldoctor.cli.mcp_server.results import Diagnosis, Recommendation, Repair, Report, Undoing, Watching

_APPLY: Options = {"apply": True, "yes": True}


async def check(
    context: Context,
    python: given.Python = None,
    folder: given.Folder = None,
    project: given.Project = None,
    static: given.Static = False,
    require_gpu: given.RequireGpu = False,
) -> Diagnosis:
    """Diagnose a Python environment, from the GPU driver to the RL library. It changes nothing."""
    options: Options = {"python": python, "project": project, "static": static, "require-gpu": require_gpu}
    return await run(Call("check", options, folder=folder), Diagnosis, context)


async def explain(
    context: Context,
    log: given.Log = None,
    file: given.LogFile = None,
    finding_id: given.FindingId = None,
    python: given.Python = None,
    folder: given.Folder = None,
) -> Report:
    """Name the cause and cure of an error log, or say what a finding's id means.

    Give one of `log`, `file` and `finding_id`. With `python`, that environment is examined to tell likely causes apart.
    """
    if sum(map(bool, (log, file, finding_id))) != 1:
        raise ToolError("give exactly one of log, file and finding_id")
    # With a folder in front, no file's name reads as an id or as standard input.
    what = os.path.join(".", os.path.expanduser(file)) if file else finding_id or "-"
    call = Call("explain", {"python": python}, arguments=[what], folder=folder, stdin=log or "")
    return await run(call, Report, context)


async def recommend(
    context: Context,
    packages: given.Packages,
    gpu: given.Gpu = None,
    driver: given.Driver = None,
    python_version: given.PythonVersion = None,
    platform: given.Platform = None,
) -> Recommendation:
    """Name releases that work together on this machine or a described one, with the command that installs them."""
    call = Call("recommend", _machine(gpu, driver, python_version, platform), arguments=packages)
    return await run(call, Recommendation, context)


async def vet_files(
    context: Context,
    files: given.Files,
    folder: given.Folder = None,
    gpu: given.Gpu = None,
    driver: given.Driver = None,
    python_version: given.PythonVersion = None,
    platform: given.Platform = None,
    offline: given.Offline = False,
) -> Report:
    """Say what would go wrong if these files were installed on this machine or a described one. It runs no code."""
    options: Options = {"file": files, "offline": offline, **_machine(gpu, driver, python_version, platform)}
    return await run(Call("check", options, folder=folder), Report, context)


async def plan_fix(
    context: Context,
    python: given.Python = None,
    folder: given.Folder = None,
    project: given.Project = None,
    require_gpu: given.RequireGpu = False,
    only: given.Only = None,
    skip: given.Skip = None,
    choose: given.Choose = None,
) -> Repair:
    """Work out the repair of an environment, and return its steps. It asks the package index, and changes nothing."""
    options: Options = {
        "python": python,
        "project": project,
        "require-gpu": require_gpu,
        **_choices(only, skip, choose),
    }
    return await run(Call("fix", options, folder=folder), Repair, context)


async def resolve_files(
    context: Context,
    files: given.Files,
    folder: given.Folder = None,
    gpu: given.Gpu = None,
    driver: given.Driver = None,
    python_version: given.PythonVersion = None,
    platform: given.Platform = None,
) -> Report:
    """Vet files by asking the package index what they would install. This may run a package's build script."""
    options: Options = {"file": files, "resolve": True, **_machine(gpu, driver, python_version, platform)}
    call = Call("check", options, folder=folder, may_build=True)
    return await run(call, Report, context)


async def check_program(
    context: Context,
    command: given.Command,
    python: given.Python = None,
    folder: given.Folder = None,
    run_for: given.RunFor = "60s",
    yes: given.AcceptRisk = False,
) -> Diagnosis:
    """Run the user's command in an environment, and diagnose its failure."""
    options: Options = {"python": python, "run": command, "run-for": run_for, "yes": yes}
    call = Call("check", options, folder=folder, may_build=True)
    return await run(call, Diagnosis, context)


async def plan_program_fix(
    context: Context,
    command: given.Command,
    python: given.Python = None,
    folder: given.Folder = None,
    run_for: given.RunFor = "60s",
    budget: given.Budget = "10m",
    choose: given.Choose = None,
    yes: given.AcceptRisk = False,
) -> Repair:
    """Search for the smallest change that makes a command work, by running it in scratch environments."""
    options: Options = {"python": python, "run": command, "run-for": run_for, "budget": budget, "choose": choose}
    call = Call("fix", {**options, "yes": yes}, folder=folder, may_build=True)
    return await run(call, Repair, context)


async def apply_fix(
    context: Context,
    python: given.Python = None,
    folder: given.Folder = None,
    project: given.Project = None,
    require_gpu: given.RequireGpu = False,
    only: given.Only = None,
    skip: given.Skip = None,
    choose: given.Choose = None,
) -> Repair:
    """Repair an environment. The repair is verified, and rolled back if it fails. Show the user `plan_fix` first."""
    options: Options = {
        "python": python,
        "project": project,
        "require-gpu": require_gpu,
        **_choices(only, skip, choose),
    }
    call = Call("fix", {**options, **_APPLY}, folder=folder, changes_things=True, may_build=True)
    return await run(call, Repair, context)


async def undo_fix(context: Context, python: given.Python = None, folder: given.Folder = None) -> Undoing:
    """Restore an environment to its state before the last repair."""
    return await run(
        Call("undo", {"python": python, "yes": True}, folder=folder, changes_things=True), Undoing, context
    )


async def apply_program_fix(
    context: Context,
    command: given.Command,
    python: given.Python = None,
    folder: given.Folder = None,
    run_for: given.RunFor = "60s",
    budget: given.Budget = "10m",
    choose: given.Choose = None,
) -> Repair:
    """Search for the smallest change that makes a command work, and make it. `undo_fix` takes it back."""
    options: Options = {"python": python, "run": command, "run-for": run_for, "budget": budget, "choose": choose}
    call = Call("fix", {**options, **_APPLY}, folder=folder, changes_things=True, may_build=True)
    return await run(call, Repair, context)


async def profile_process(
    context: Context, pid: given.Pid, duration: given.Duration = "10s", goal_steps: given.GoalSteps = None
) -> Watching:
    """Say where a running training's time goes, and why it is slow. The run is neither stopped nor changed.

    A run that the user started with `rldoctor watch -- COMMAND` gives the fullest answer.
    """
    options: Options = {"pid": str(pid), "duration": duration, "goal-steps": goal_steps}
    return await run(Call("watch", options), Watching, context)


async def plan_setup(
    context: Context,
    folder: given.Folder = None,
    with_packages: given.WithPackages = None,
    without: given.Without = None,
    python_version: given.PythonVersion = None,
    as_of: given.AsOf = None,
) -> Report:
    """Say which Python and releases `setup_project` would install for the repository in `folder`, and why."""
    options: Options = {"plan": True, **_steering(with_packages, without, python_version, as_of)}
    return await run(Call("setup", options, folder=folder, may_build=True), Report, context)


async def setup_project(
    context: Context,
    folder: given.Folder = None,
    command: given.Command | None = None,
    run_for: given.RunFor = "60s",
    budget: given.Budget = "10m",
    with_packages: given.WithPackages = None,
    without: given.Without = None,
    python_version: given.PythonVersion = None,
    as_of: given.AsOf = None,
) -> Diagnosis:
    """Build .venv in the repository in `folder`, so that its command runs. A later call goes on from a failed one."""
    options: Options = {"run": command, "run-for": run_for, "budget": budget, "yes": True}
    options = {**options, **_steering(with_packages, without, python_version, as_of)}
    return await run(Call("setup", options, folder=folder, changes_things=True, may_build=True), Diagnosis, context)


def _steering(
    with_packages: list[str] | None, without: list[str] | None, python_version: str | None, as_of: str | None
) -> Options:
    return {"with": with_packages, "without": without, "python-version": python_version, "as-of": as_of}


def _machine(gpu: str | None, driver: str | None, python_version: str | None, platform: str | None) -> Options:
    return {"gpu": gpu, "driver": driver, "python-version": python_version, "platform": platform}


def _choices(only: list[str] | None, skip: list[str] | None, choose: list[str] | None) -> Options:
    return {"only": only, "skip": skip, "choose": choose}
