"""The steps of `setup`, in order: plan, ask, choose releases, fit the machine, build, prove, finish."""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.base.text.quantities import parse_duration
from rldoctor.base.text.writing import check_destination
from rldoctor.diagnose.preinstall.machine import describe_machine
from rldoctor.diagnose.trial.command import parse_command
from rldoctor.installers.uv_errors import UvError
from rldoctor.model.project import Need
from rldoctor.model.report import Report
from rldoctor.readers.project.reading import read_project
from rldoctor.repair.session import Dialogue
from rldoctor.workflows.setup import description
from rldoctor.workflows.setup.construction import Construction
from rldoctor.workflows.setup.errors import finding_for
from rldoctor.workflows.setup.heartbeat import Heartbeat
from rldoctor.workflows.setup.plan import make_plan
from rldoctor.workflows.setup.preview import preview
from rldoctor.workflows.setup.request import Request
from rldoctor.workflows.setup.steering import Steering, read_steering
from rldoctor.workflows.setup.workplace import Unfinished, Workplace

_NOTHING_DONE = "Nothing was built or run."


def set_up(request: Request, dialogue: Dialogue) -> Report:
    """Build and prove an environment for a project. The report has no error only if the environment is ready."""
    if not request.folder.is_dir():
        raise UsageError(f"{request.folder} is not a folder")
    folder = Path(os.path.abspath(request.folder))
    command = parse_command(request.run, request.run_for, str(folder))
    budget = parse_duration(request.budget, "--budget")
    steering = read_steering(request)
    own_python = "{}.{}".format(*sys.version_info)
    machine = describe_machine(None, request.gpu, request.driver, own_python, None)
    workplace = Workplace(Path(os.path.abspath(request.prefix or folder / ".venv")))
    _check_destinations(request, workplace)
    project = read_project(folder, command.mentions if command else ())
    if not (project.files or project.imports or command or steering.added):
        raise UsageError(f"{folder} has no requirements, and no Python code that imports a package")
    unfinished = workplace.unfinished()
    if unfinished:
        steering = _keeping_what_was_mended(steering, unfinished)

    with Heartbeat(dialogue.say) as heartbeat:
        heartbeat.step = "planning"
        began = time.monotonic()
        with processes.time_limit(budget):
            try:
                plan = make_plan(project, workplace.prefix, machine, command, steering)
            except UvError as error:
                fields = {"ready": False, "stage": "planning"}
                return Report([finding_for(error, steering)], fields=fields, closing=_NOTHING_DONE)
            shown = description.describe_plan(plan)
            previewed = shown
            if request.plan_only or dialogue.confirm:
                previewed = preview(plan, shown, heartbeat.say)
        heartbeat.step = None
        budget -= time.monotonic() - began
        if request.plan_only or not previewed.ok or (dialogue.confirm and not dialogue.confirm(previewed)):
            closing = f"{_NOTHING_DONE}{description.training_commands(plan)}"
            return replace(previewed, fields={**previewed.fields, "stage": "planning"}, closing=closing)
        with workplace.entered():
            return Construction(request, plan, shown, workplace, heartbeat).carry_out(budget)


def _check_destinations(request: Request, workplace: Workplace) -> None:
    if not request.plan_only:
        workplace.check_free()
    if request.lock and request.dockerfile and os.path.abspath(request.lock) == os.path.abspath(request.dockerfile):
        raise UsageError("--lock and --dockerfile name the same file")
    for path in (request.lock, request.dockerfile):
        if path:
            check_destination(path, only_ours=True)


def _keeping_what_was_mended(steering: Steering, unfinished: Unfinished) -> Steering:
    """Add what the user did by hand to the steering, as if they had asked for it, unless a flag says otherwise."""
    added = list(steering.added)
    removed = list(steering.removed)
    for found in unfinished.mended:
        if steering.overrules(Need(found.name)):
            continue
        if found.from_index and "+" not in found.version:
            added.append(Need(found.name, f"=={found.version}", file="your own change"))
        else:
            removed.append(found.name)  # no index has it, so the resolver is to leave it alone
    removed += [name for name in unfinished.removed if name not in steering.names]
    python = steering.python or None
    if not python and unfinished.mended:
        python = unfinished.python
    return replace(steering, added=tuple(added), removed=tuple(removed), python=python)
