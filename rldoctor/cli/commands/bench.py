from typing import Annotated

from typer import Option

from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import finish, say


def bench(
    python: options.Python = None,
    agent: options.Agent = None,
    backend: options.Backend = None,
    device: options.Device = "auto",
    precision: Annotated[
        str | None, Option(metavar="NAME", help="fp32 (the default), tf32 or bf16. The numbers are checked in fp32.")
    ] = None,
    env: options.Env = None,
    steps: Annotated[
        str | None, Option(metavar="N", help="Time this many agent steps, and skip the learning proof.")
    ] = None,
    prove: Annotated[bool, Option("--prove", help="With --steps: run the whole proof too.")] = False,
    seed: options.Seed = None,
    goal_steps: Annotated[
        str | None, Option(metavar="N", help="Say how long this many steps, such as 35M, would take.")
    ] = None,
    require_gpu: options.RequireGpu = False,
    envs: options.Envs = None,
    ray: options.Ray = None,
    config: options.Config = None,
    gin: options.Gin = None,
    gin_binding: options.GinBindings = None,
    set_: options.Set = None,
    timeout: options.Timeout = "2m",
    format: options.AsFormat = Format.text,
    output: options.Output = None,
    verbose: options.Verbose = False,
) -> None:
    """Prove the set-up with a real run, watched through NVML."""
    from dataclasses import replace

    from rldoctor.base.text.quantities import parse_duration, parse_steps
    from rldoctor.cli.progress import progress
    from rldoctor.readers.interpreter import find_python
    from rldoctor.trainer.job import Job
    from rldoctor.workflows.training.bench import Proof
    from rldoctor.workflows.training.jobs import configured, validated
    from rldoctor.workflows.training.target_python import TargetPython

    options.check_device(device, require_gpu)
    patience = parse_duration(timeout, "--timeout")
    window = None if steps is None else parse_steps(steps, "--steps")
    job = Job(
        "bench",
        backend=backend or "",
        agent=agent or "",
        env=env,
        device=device,
        precision=precision,
        seed=seed,
        envs=envs,
        ray=ray,
        worker_timeout=patience / 2,
    )
    job, warnings = configured(job, config=config, gin=gin or (), bindings=gin_binding or (), assignments=set_ or ())
    # A file's step count is a whole run's: a goal, not a window to time.
    goal = job.steps if goal_steps is None else parse_steps(goal_steps, "--goal-steps")
    job = validated(replace(job, steps=window, prove=prove or not window))
    target = TargetPython(find_python(python), say)
    with progress("rldoctor bench") as listen:
        report = Proof(target, job, require_gpu, goal, patience, listen).report()
    report.findings += warnings
    finish(report, format, output, verbose=verbose)
