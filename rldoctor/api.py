"""The Python API. With no `python`, each function examines its caller's interpreter, such as a notebook's."""

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rldoctor.base.errors import UsageError
from rldoctor.base.text.quantities import parse_duration, parse_steps
from rldoctor.base.text.secrets import Censor
from rldoctor.base.text.wording import printable
from rldoctor.diagnose.collect.kernel import read_kernel
from rldoctor.diagnose.diagnosis import Criteria, examine
from rldoctor.diagnose.trial.command import parse_command
from rldoctor.model.findings import Finding, Fix
from rldoctor.model.report import Report
from rldoctor.readers.interpreter import find_python
from rldoctor.readers.project.reading import find_project, find_target
from rldoctor.registry.catalogue import known_ids

__all__ = ["Finding", "Fix", "Result", "UsageError", "bench", "check", "fix", "setup", "undo", "watch"]
Place = str | os.PathLike[str]
Python = Place | None


@dataclass(frozen=True, repr=False)
class Result:
    """Shows as HTML in a notebook, and as the command's report elsewhere."""

    _report: Report

    def __post_init__(self) -> None:
        object.__setattr__(self, "_report", self._report.censored())

    @property
    def ok(self) -> bool:
        """True if no finding is an error."""
        return self._report.ok

    @property
    def findings(self) -> list[Finding]:
        return self._report.findings

    @property
    def verdict(self) -> str | None:
        """The verdict of a bench, such as gpu-proved. Other results have none."""
        return self._report.fields.get("verdict")

    def as_dict(self) -> dict[str, Any]:
        """What the command prints with `--format json`."""
        return self._report.as_json()

    def __repr__(self) -> str:
        from rich.console import Console

        from rldoctor.report.terminal import show

        text = io.StringIO()
        show(self._report, Console(file=text, width=100, force_jupyter=False, color_system=None, highlight=False))
        return text.getvalue()

    def _repr_html_(self) -> str:
        from rldoctor.report.as_html import fragment

        return fragment(self._report)


def check(
    python: Python = None,
    *,
    static: bool = False,
    require_gpu: bool = False,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    run: str | None = None,
    run_for: str = "60s",
    project: Place | None = None,
) -> Result:
    """Diagnose an environment, and with `run` your own command. Raises UsageError for a `python` that is none."""
    criteria = _with_program(Criteria(static, require_gpu, _ids(select), _ids(ignore)), run, run_for, project)
    target = _target(python, criteria)
    kernel = read_kernel() if target == sys.executable else None
    return Result(examine(target, criteria, kernel=kernel).report_with_next_step())


def fix(
    python: Python = None,
    *,
    apply: bool = False,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    choose: Sequence[str] = (),
    static: bool = False,
    require_gpu: bool = False,
    run: str | None = None,
    run_for: str = "60s",
    budget: str = "10m",
    project: Place | None = None,
    save: bool = False,
    faster: bool = False,
) -> Result:
    """Plan a repair; with `apply`, make it without asking. With `run`, search for what makes that command work."""
    from rldoctor.repair import session
    from rldoctor.repair.search.planner import with_search

    criteria = _with_program(Criteria(static, require_gpu), run, run_for, project)
    request = session.Request(_target(python, criteria), criteria, _ids(only), _ids(skip), _several(choose), save=save)
    if criteria.command:
        request = with_search(request, _say, parse_duration(budget, "budget"), faster=faster)
    report = session.apply(request, session.Dialogue(_say)) if apply else session.dry_run(request)[0]
    if report.fields["applied"] and request.python == sys.executable:
        report.findings += check(static=True, select=["restart-needed"]).findings
    return Result(report)


def setup(
    folder: Place = ".",
    *,
    run: str | None = None,
    run_for: str = "60s",
    budget: str = "10m",
    prefix: Place | None = None,
    plan: bool = False,
    lock: Place | None = None,
    dockerfile: Place | None = None,
    gpu: str | None = None,
    driver: str | None = None,
    with_: Sequence[str] = (),
    without: Sequence[str] = (),
    python_version: str | None = None,
    as_of: str | None = None,
) -> Result:
    """Build and prove a new environment for a project, without asking. With `plan`, only show what would be done."""
    from rldoctor.repair.session import Dialogue
    from rldoctor.workflows.setup.request import Request
    from rldoctor.workflows.setup.session import set_up

    request = Request(
        folder=Path(folder),
        prefix=_path(prefix),
        run=run,
        run_for=run_for,
        budget=budget,
        gpu=gpu,
        driver=driver,
        lock=_path(lock),
        dockerfile=_path(dockerfile),
        plan_only=plan,
        with_=_several(with_),
        without=_several(without),
        python_version=python_version,
        as_of=as_of,
    )
    if run and not plan:
        _warn_if_unprotected(os.fspath(folder))
    return Result(set_up(request, Dialogue(_say)))


def watch(command: str, *, goal_steps: int | str | None = None, observe: bool = True) -> Result:
    """Run your own training for real, and say where its time goes. `python` in the command is the caller's."""
    from rldoctor.workflows.watch.watch import watch_command

    parsed = parse_command(command)
    assert parsed
    words = [sys.executable, *parsed.words[1:]] if parsed.words[0] == "python" else list(parsed.words)
    goal = parse_steps(goal_steps, "goal_steps") if goal_steps else None
    return Result(watch_command(words, _say, observe=observe, goal_steps=goal)[0])


def undo(python: Python = None, *, force: bool = False) -> Result:
    """Restore the state before the last repair."""
    from rldoctor.repair import undo as repairs

    return Result(repairs.undo(_target(python), force=force))


def bench(
    python: Python = None,
    *,
    agent: str = "dqn",
    backend: str | None = None,
    device: str = "auto",
    env: str | None = None,
    steps: int | str | None = None,
    seed: int = 0,
    envs: int | None = None,
    goal_steps: int | str | None = None,
    require_gpu: bool = False,
    precision: str = "fp32",
) -> Result:
    """Prove the set-up with a real run, in a process of its own."""
    from rldoctor.workflows.training.bench import run_bench

    report = run_bench(
        _target(python),
        _say,
        agent=agent,
        backend=backend,
        device=device,
        precision=precision,
        env=env,
        steps=steps,
        seed=seed,
        envs=envs,
        goal_steps=goal_steps,
        require_gpu=require_gpu,
    )
    return Result(report)


def _with_program(criteria: Criteria, run: str | None, run_for: str, project: Place | None) -> Criteria:
    command = parse_command(run, run_for)
    if command:
        _warn_if_unprotected(command.folder)
    return replace(criteria, command=command, project=find_project(_path(project), command)).with_project_settings()


def _warn_if_unprotected(folder: str) -> None:
    from rldoctor.diagnose.trial.sandbox import unprotected_places

    if warning := unprotected_places(folder):
        _say(warning)


def _target(python: Python, criteria: Criteria | None = None) -> str:
    if python:
        return find_python(os.fspath(python))
    project = criteria and criteria.project
    return find_target(None, project) if project and project.named else sys.executable


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place)


def _ids(values: Sequence[str]) -> tuple[str, ...]:
    return known_ids(_several(values))


def _several(values: Sequence[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def _say(text: str) -> None:
    sys.stderr.write(f"rldoctor: {printable(Censor().text(text))}\n")
