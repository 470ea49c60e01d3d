"""A job from flags, a TOML file and gin, checked before anything is started."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rldoctor.base.errors import UsageError
from rldoctor.base.text.quantities import parse_steps
from rldoctor.base.text.reading import parse_toml, read_text
from rldoctor.base.text.wording import listed
from rldoctor.model.findings import Finding
from rldoctor.trainer import errors as trainer_errors
from rldoctor.trainer.job import BACKENDS, PRECISIONS, Job
from rldoctor.trainer.settings import PRESETS, checked
from rldoctor.workflows.training.gin import read_gin

DEVICES = ("auto", "cuda", "cpu")
MOST_ENVS = 4096
_OF_THE_RUN = {"agent": str, "env": str, "backend": str, "precision": str, "seed": int, "steps": str | int, "envs": int}


def configured(
    job: Job,
    *,
    config: Path | None = None,
    gin: Sequence[Path] = (),
    bindings: Sequence[str] = (),
    assignments: Sequence[str] = (),
) -> tuple[Job, list[Finding]]:
    """Fill a job in from its files, and return it with a warning of any gin bindings that were not used.

    Flags outrank the TOML file, which outranks gin. What `job` leaves empty was not given as a flag.
    """
    from_gin = read_gin(gin, bindings)
    table = _read_config(config) if config else {}
    run = {"agent": from_gin.agent, "env": from_gin.env, "steps": from_gin.steps}
    for key in set(table) & set(_OF_THE_RUN):
        run[key] = table.pop(key)
        if not isinstance(run[key], _OF_THE_RUN[key]):
            raise UsageError(f"{key} in {config} cannot be {run[key]!r}")
    if run["steps"]:
        run["steps"] = parse_steps(run["steps"], "steps")
    changes: dict[str, Any] = {}
    for key, value in run.items():
        if value is not None and getattr(job, key) in (None, ""):
            changes[key] = value
    assigned = dict(_assignment(text) for text in assignments)
    settings = {**from_gin.settings, **table, **assigned, **job.settings}
    job = replace(job, **changes, settings=settings)
    if not from_gin.unsupported:
        return job, []
    cause = f"The trainer has no equivalent of {listed(from_gin.unsupported, 50)}."
    return job, [Finding("warning", "Some gin bindings were not used", cause, id="gin-binding-unsupported")]


def _read_config(path: Path) -> dict[str, Any]:
    """Read a TOML file as one flat table. Settings may stand at the top or under [settings]."""
    table = parse_toml(read_text(path), path)
    settings = table.pop("settings", {})
    if not isinstance(settings, dict):
        raise UsageError(f"settings in {path} must be a table")
    return {key.replace("-", "_"): value for key, value in (table | settings).items()}


def validated(job: Job) -> Job:
    job = replace(job, agent=job.agent or "dqn")
    for noun, value, known in (
        ("agent", job.agent, PRESETS),
        ("backend", job.backend or BACKENDS[0], BACKENDS),
        ("device", job.device, DEVICES),
        ("precision", job.precision or PRECISIONS[0], PRECISIONS),
    ):
        if value not in known:
            raise UsageError(f"unknown {noun} {value!r}; choose from {', '.join(known)}")
    if job.seed is not None and not 0 <= job.seed < 2**31:
        raise UsageError(f"the seed must be from 0 to {2**31 - 1}, not {job.seed}")
    if job.envs is not None and not 1 <= job.envs <= MOST_ENVS:
        raise UsageError(f"the number of environments must be from 1 to {MOST_ENVS}, not {job.envs}")
    try:
        return replace(job, settings={name: checked(name, value) for name, value in job.settings.items()})
    except trainer_errors.UsageError as error:
        raise UsageError(str(error)) from error


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise UsageError(f"--set takes NAME=VALUE, not {text!r}")
    name = name.replace("-", "_")
    try:
        return name, parse_toml(f"value = {value.lower()}", "--set")["value"]
    except UsageError:
        if value[:1].isdigit():
            return name, parse_steps(value, name)
        return name, value
