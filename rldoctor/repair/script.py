"""A plan as commands: a shell script, or Dockerfile lines. These have no journal and no undo."""

import shlex
from dataclasses import dataclass, replace

from rldoctor.installers.conda import Conda, find_conda
from rldoctor.installers.cures import deletion_lines, variable_lines
from rldoctor.installers.pip import Pip
from rldoctor.installers.recipes import run_instruction
from rldoctor.installers.system import System, needs_sudo
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.plan import Plan


@dataclass(frozen=True)
class Jobs:
    """A plan, shared out among the installers. A script shows these, and the transaction runs them."""

    system: System
    pip: Pip
    conda: Conda


def jobs_of(plan: Plan, snapshot: Snapshot) -> Jobs:
    pip = Pip(
        snapshot.interpreter.executable,
        has_pip=any(dist.name == "pip" for dist in snapshot.distributions),
        remove=[change.name for change in plan.changes if not change.after],
        exact=[change.pin for change in plan.downloads],
        index=plan.index,
        prefix=snapshot.interpreter.prefix,
    )
    system = System(snapshot.host.package_manager or "apt", plan.remedy.system, sudo=needs_sudo())
    return Jobs(system, pip, Conda(snapshot, plan.conda_specs, find_conda() or ("conda",)))


def as_commands(plan: Plan, snapshot: Snapshot) -> list[str]:
    windows = snapshot.interpreter.windows
    lines = _lines(plan, jobs_of(plan, snapshot), windows=windows)
    return lines + variable_lines(plan.remedy.variables, windows=windows)


def as_script(plan: Plan, snapshot: Snapshot) -> str:
    # A script can't set a variable for the shell that ran it.
    reminders = [f"echo {shlex.quote(f'Now run: {line}')}" for line in variable_lines(plan.remedy.variables)]
    return "\n".join(["#!/bin/sh", "set -eu", *_lines(plan, jobs_of(plan, snapshot)), *reminders]) + "\n"


def as_dockerfile(plan: Plan, snapshot: Snapshot) -> str:
    jobs = jobs_of(plan, snapshot)
    system = replace(jobs.system, sudo=False)
    pip = replace(jobs.pip, python="python")
    lines = _lines(plan, replace(jobs, system=system, pip=pip))
    instructions = []
    if lines:
        instructions.append(run_instruction(lines))
    for setting in plan.remedy.variables:
        name, _, value = setting.partition("=")  # an image can't unset a variable, so it is made empty
        instructions.append(f"ENV {name}={shlex.quote(value)}")
    return "".join(f"{instruction}\n" for instruction in instructions)


def _lines(plan: Plan, jobs: Jobs, *, windows: bool = False) -> list[str]:
    return [
        *jobs.system.lines(),
        *deletion_lines(plan.remedy.delete, windows=windows),
        *jobs.pip.lines(windows=windows),
        *jobs.conda.lines(windows=windows),
    ]
