from enum import Enum
from typing import Annotated

from typer import Argument, Option

from rldoctor.cli import options
from rldoctor.cli.options import Format
from rldoctor.cli.output import finish, say, write


class Form(str, Enum):
    command = "command"
    requirements = "requirements"
    dockerfile = "dockerfile"
    json = "json"


def recommend(
    packages: Annotated[list[str], Argument(metavar="PACKAGE...", help="Such as: torch jax stable-baselines3")],
    form: Annotated[
        Form, Option("--format", metavar="FORMAT", help="command, requirements, dockerfile or json.")
    ] = Form.command,
    worker: Annotated[
        str | None, Option(metavar="ENV", help="Write a Dockerfile that serves this simulator to a Ray cluster.")
    ] = None,
    offline: Annotated[bool, Option("--offline", help="Use the tables alone, and do not ask the index.")] = False,
    python: options.Python = None,
    gpu: options.Gpu = None,
    driver: options.DriverVersion = None,
    python_version: options.PythonVersion = None,
    platform: options.Platform = None,
    output: options.Output = None,
) -> None:
    """Name releases that work together on a machine."""
    from rldoctor.diagnose.diagnosis import describe_gpus
    from rldoctor.diagnose.preinstall.machine import describe_machine
    from rldoctor.installers import recipes
    from rldoctor.model.report import Report
    from rldoctor.workflows.recommend import recommendation
    from rldoctor.workflows.recommend.recipes import recipe_of, worker_lines

    form = Form.dockerfile if worker and form is not Form.json else form
    machine = describe_machine(python, gpu, driver, python_version, "linux" if form is Form.dockerfile else platform)
    wanted = [*packages, "gymnasium", "ray"] if worker else packages
    chosen = recommendation.recommend(wanted, machine, offline=offline, say=say)
    recipe = recipe_of(chosen)
    texts = {
        "command": recipes.as_command(recipe, windows=machine.platform == "win32"),
        "requirements": recipes.as_requirements(recipe),
        "dockerfile": recipes.as_dockerfile(recipe, worker_lines(worker) if worker else []),
    }
    if form is Form.json:
        fields = {"packages": list(map(str, chosen.pins)), **(texts if chosen.pins else {})}
        finish(Report(chosen.findings, fields=fields, closing=texts["command"].strip()), Format.json, output)
    if not chosen.pins:
        finish(Report(chosen.findings), Format.text)
    say(f"for Python {machine.python} with {describe_gpus(machine.driver)}")
    for finding in chosen.findings:
        say(f"{finding.title}. {finding.cause}")
    write(texts[form.value], output)
