import time
from pathlib import Path
from typing import Annotated

from typer import Option

from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import finish, say


def train(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The run's folder. A run already there is resumed.")
    ] = Path("runs/latest"),
    steps: Annotated[str | None, Option(metavar="N", help="The total, such as 35M. Default: 50M.")] = None,
    time_limit: Annotated[
        str | None, Option(metavar="TIME", help="Save and stop before this runs out, such as 11h30m.")
    ] = None,
    checkpoint_every: Annotated[str, Option(metavar="TIME", help="The time between checkpoints.")] = "10m",
    save_replay: Annotated[
        bool, Option("--save-replay", help="Put the replay in checkpoints, so that a resumed run is the same run.")
    ] = False,
    python: options.Python = None,
    agent: options.Agent = None,
    backend: options.Backend = None,
    device: options.Device = "auto",
    precision: Annotated[
        str | None, Option(metavar="NAME", help="fp32, tf32 or bf16. Default: fp32, or that of the run in DIR.")
    ] = None,
    env: options.Env = None,
    seed: options.Seed = None,
    require_gpu: options.RequireGpu = False,
    envs: options.Envs = None,
    ray: options.Ray = None,
    config: options.Config = None,
    gin: options.Gin = None,
    gin_binding: options.GinBindings = None,
    set_: options.Set = None,
    timeout: options.Timeout = "10m",
    format: options.AsFormat = Format.text,
    verbose: options.Verbose = False,
) -> None:
    """Train an agent, in a run that can be stopped and resumed."""
    started = time.time()
    from dataclasses import replace

    from rldoctor.base.text.quantities import parse_duration, parse_steps
    from rldoctor.cli.progress import progress
    from rldoctor.readers.interpreter import find_python
    from rldoctor.trainer.job import Job
    from rldoctor.trainer.run_folder import run_folder
    from rldoctor.workflows.training import long_runs
    from rldoctor.workflows.training.jobs import configured, validated
    from rldoctor.workflows.training.target_python import TargetPython

    options.check_device(device, require_gpu)
    patience = parse_duration(timeout, "--timeout")
    folder = run_folder(output.absolute())
    if folder != output.absolute():
        say(f"{output} is one checkpoint of the run in {folder}, which goes on from its newest")
    job = Job(
        "train",
        backend=backend or "",
        agent=agent or "",
        env=env,
        device="cuda" if require_gpu else device,
        precision=precision,
        seed=seed,
        steps=None if steps is None else parse_steps(steps, "--steps"),
        envs=envs,
        ray=ray,
        worker_timeout=patience / 2,
        output=str(folder),
        deadline=None if time_limit is None else started + parse_duration(time_limit, "--time-limit"),
        checkpoint_every=parse_duration(checkpoint_every, "--checkpoint-every"),
        save_replay=save_replay,
    )
    job, warnings = configured(job, config=config, gin=gin or (), bindings=gin_binding or (), assignments=set_ or ())
    saved = long_runs.saved_run(folder)
    job = validated(replace(job, agent=job.agent or (saved.agent if saved else "")))
    for warning in warnings:
        say(warning.cause)
    target = TargetPython(find_python(python), say)
    with progress("rldoctor train") as listen:
        report = long_runs.train(target, job, listen, patience, warnings)
    finish(report, format, verbose=verbose)
