"""The variables and the words with which a command starts in the target environment."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from rldoctor.base import probes
from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial.command import ASSIGNMENT
from rldoctor.model.failure import Command
from rldoctor.model.snapshot import Interpreter

_READABLE_FAILURES = {"PYTHONUNBUFFERED": "1", "JAX_TRACEBACK_FILTERING": "off", "HYDRA_FULL_ERROR": "1"}
_OFFLINE_TRACKERS = {
    "WANDB_MODE": "dryrun",  # the one spelling of offline that every release accepts
    "COMET_START_ONLINE": "0",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "TRAINS_OFFLINE_MODE": "1",  # ClearML's earlier name
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def activated(interpreter: Interpreter, variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Give the variables under which every way of starting Python starts this one."""
    env = dict(variables)
    folders = [os.path.dirname(interpreter.executable), interpreter.scripts]
    if interpreter.kind == "conda" and interpreter.windows:
        folders.append(os.path.join(interpreter.prefix, "Library", "bin"))
    env["PATH"] = os.pathsep.join([*dict.fromkeys(folders), env.get("PATH", "")])
    env.pop("VIRTUAL_ENV", None)
    if interpreter.kind != "system":
        env["CONDA_PREFIX" if interpreter.kind == "conda" else "VIRTUAL_ENV"] = interpreter.prefix
        env["UV_PROJECT_ENVIRONMENT"] = interpreter.prefix
    env["UV_NO_SYNC"] = "1"  # `uv run` would otherwise change the environment before it starts
    return env


def prepare_start(
    command: Command, interpreter: Interpreter, variables: Mapping[str, str], records: Path
) -> tuple[list[str], dict[str, str]]:
    """Give the words and the variables of a trial whose observer writes into `records`."""
    env = {**_READABLE_FAILURES, **activated(interpreter, variables)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # the observer keeps it apart, and the next trial need not compile
    is_active = variables.get("CONDA_PREFIX") == interpreter.prefix and "CONDA_SHLVL" in variables
    conda_must_activate = interpreter.kind == "conda" and not is_active
    if conda_must_activate:
        env |= _condas_variables(interpreter)

    words, assigned = list(command.words), {}
    while assignment := ASSIGNMENT.fullmatch(words[0]):
        assigned[assignment[1]] = assignment[2]
        del words[0]
    env |= assigned
    words[:1] = _program(words[0], interpreter, env["PATH"], command.folder)
    _put_trackers_offline(env)
    env = probes.with_observer(env, records)

    scripts = _condas_scripts(interpreter) if conda_must_activate else []
    if scripts and interpreter.windows:
        return _after_batch_files(scripts, words, records), env
    if scripts:
        return _after_shell_scripts(scripts, {name: env[name] for name in assigned if name in env}, words), env
    return words, env


def _program(word: str, interpreter: Interpreter, path: str, folder: str) -> list[str]:
    """Give the words that start the program. `python` is the target, whatever its file is called."""
    if word in ("python", "python3", f"python{interpreter.minor}"):
        return [interpreter.executable]
    local = os.path.abspath(os.path.join(folder, word))
    if word.endswith(".ipynb") and os.path.isfile(local):
        return [interpreter.executable, probes.script("notebook"), word]
    if word.endswith(".py") and os.path.isfile(local) and not re.match(r"#!(?!.*python)", peek(local, 200)):
        return [interpreter.executable, word]
    found = shutil.which(local if os.path.dirname(word) else word, path=path)
    if not found:
        raise UsageError(f"--run: there is no program called {word} in the environment or on PATH")
    # A launcher stays relative, so that where the project is copied, it finds itself in the copy.
    is_own_script = os.path.dirname(word) and not interpreter.windows and peek(found, 2) == "#!"
    return [word if is_own_script else found]


def _put_trackers_offline(env: dict[str, str]) -> None:
    for name, value in _OFFLINE_TRACKERS.items():
        if env.get(name) != "disabled":
            env[name] = value
    if not re.match(r"file:|sqlite:|[^:]*$", env.get("MLFLOW_TRACKING_URI", "")):
        del env["MLFLOW_TRACKING_URI"]  # without a server, it logs to the working folder


def _condas_variables(interpreter: Interpreter) -> dict[str, str]:
    """Read those that packages set, and then those of `conda env config vars`."""
    prefix = Path(interpreter.prefix)
    found = {"CONDA_DEFAULT_ENV": prefix.name}
    for file in [*sorted(prefix.glob("etc/conda/env_vars.d/*.json")), prefix / "conda-meta/state"]:
        try:
            document = json.loads(peek(file))
            settings = document["env_vars"] if file.name == "state" else document
            found |= {name: str(value) for name, value in settings.items() if value != "***unset***"}
        except (ValueError, LookupError, AttributeError, TypeError):
            continue  # it is absent, or sets nothing
    return found


def _condas_scripts(interpreter: Interpreter) -> list[Path]:
    pattern = "*.bat" if interpreter.windows else "*.sh"
    return sorted(Path(interpreter.prefix, "etc/conda/activate.d").glob(pattern))


def _after_shell_scripts(scripts: list[Path], assigned: dict[str, str], words: list[str]) -> list[str]:
    """The scripts run inside the trial. What the command itself assigns comes after them, as it would in a shell."""
    lines = ["activate() {"]  # in a function, the scripts can't see or shift the command's words
    lines += [f". {shlex.quote(str(script))}" for script in scripts]
    lines += ["}", "activate"]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in assigned.items()]
    lines.append(f'export PYTHONPATH={shlex.quote(probes.STARTUP_FOLDER)}"${{PYTHONPATH:+:$PYTHONPATH}}"')
    lines.append('exec "$@"')
    return [shutil.which("bash") or "sh", "-c", "\n".join(lines), "rldoctor", *words]


def _after_batch_files(scripts: list[Path], words: list[str], records: Path) -> list[str]:
    launcher = records / "activate.bat"
    lines = ["@echo off", "chcp 65001 >nul", *(f'call "{script}"' for script in scripts), "%*"]
    launcher.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return [str(launcher), *words]
