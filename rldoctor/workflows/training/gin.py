"""Dopamine's gin files, read as settings. Nothing in them is imported or run."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import read_text
from rldoctor.trainer.settings import Settings

_MOST_INCLUDES = 10
_HOLDERS = re.compile(r".*(Agent|Runner|Buffer|Optimizer|create_optimizer|create_atari_environment)")
_AGENTS = {"dqn": "dqn", "rainbow": "rainbow", "implicit_quantile": "iqn", "sac": "sac"}
_RENAMED = {
    "max_capacity": "replay_capacity",
    "eps": "optimizer_epsilon",
    "epsilon": "optimizer_epsilon",
    "decay": "rmsprop_decay",
    "reward_scale_factor": "reward_scale",
    "target_smoothing_coefficient": "target_smoothing",
    "training_steps": "evaluation_period",
}
# Values that are what the trainer does anyway.
_ALREADY_SO = {
    "momentum": 0.0, "centered": True, "beta1": 0.9, "beta2": 0.999, "target_update_type": "soft", "num_layers": 2,
    "double_dqn": False, "terminal_on_life_loss": False, "stack_size": 4, "target_entropy": None,
}  # fmt: skip


@dataclass
class Configuration:
    settings: dict[str, Any] = field(default_factory=dict)
    agent: str | None = None
    env: str | None = None
    steps: int | None = None
    unsupported: list[str] = field(default_factory=list)


def read_gin(files: Iterable[Path], bindings: Iterable[str]) -> Configuration:
    result = Configuration()
    known = {setting.name for setting in fields(Settings)}
    other = {}
    for binding, value in _bound_values(files, bindings).items():
        holder, _, name = binding.rpartition(".")
        setting_name = _RENAMED.get(name, name)
        if name in ("agent_name", "game_name", "environment_name", "version", "num_iterations"):
            other[name] = value
        elif name == "optimizer" or binding.endswith("create_optimizer.name"):
            # A reference such as @tf.train.AdamOptimizer() becomes "adam".
            result.settings["optimizer"] = re.sub(r"^@.*\.|optimizer(\(\))?$", "", str(value).lower())
        elif setting_name in known and _HOLDERS.fullmatch(holder):
            result.settings[setting_name] = value
        elif name not in _ALREADY_SO or value != _ALREADY_SO[name]:
            result.unsupported.append(binding)
        if "Agent" in holder and not result.agent:
            result.agent = _agent_of(holder)
    _add_run(result, other)
    return result


def _bound_values(files: Iterable[Path], bindings: Iterable[str]) -> dict[str, Any]:
    """Return the last value of each binding, with macros expanded. A macro is a name without a dot."""
    statements: dict[str, Any] = {}
    for path in files:
        statements.update(_statements(read_text(path), path, 0))
    for binding in bindings:
        statements.update(_statements(binding, Path("--gin-binding"), 0))
    macros = {name: value for name, value in statements.items() if "." not in name}
    values = {}
    for name, value in statements.items():
        if name in macros:
            continue
        if isinstance(value, str) and value.startswith("%"):
            value = macros.get(value[1:], value)
        values[name] = value
    return values


def _agent_of(holder: str) -> str | None:
    """Return our name for the agent that a class such as JaxImplicitQuantileAgent stands for."""
    for gin_name, agent in _AGENTS.items():
        if gin_name.replace("_", "") in holder.lower():
            return agent
    return None


def _add_run(result: Configuration, other: dict[str, Any]) -> None:
    if "agent_name" in other:
        result.agent = _AGENTS.get(str(other["agent_name"]).removeprefix("jax_"))
        if not result.agent:
            raise UsageError(f"the gin agent {other['agent_name']!r} is not one of {', '.join(_AGENTS)}")
    if "game_name" in other:
        result.env = f"ALE/{other['game_name']}-v5"
    elif "environment_name" in other:
        result.env = f"{other['environment_name']}-{other.get('version', 'v0')}"
    iterations = other.get("num_iterations")
    steps_per_iteration = result.settings.get("evaluation_period", Settings.evaluation_period)
    if isinstance(iterations, int) and isinstance(steps_per_iteration, int):
        result.steps = iterations * steps_per_iteration


def _statements(text: str, path: Path, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each binding, and those of the files that are included."""
    pending = ""  # the lines so far of a statement that goes on
    block = ""  # the prefix that a line such as `DQNAgent:` gives to the indented bindings under it
    for number, line in enumerate(text.split("\n"), 1):
        if line and not line[0].isspace() and not pending:
            block = ""
        pending += _without_comment(line).strip()
        if pending.endswith("\\") or _has_open_bracket(pending):
            pending = pending.removesuffix("\\")
            continue
        statement = pending
        pending = ""
        if included := re.fullmatch(r"""include\s+['"](.+)['"]""", statement):
            if depth == _MOST_INCLUDES:
                raise UsageError(f"{path} includes files more than {_MOST_INCLUDES} deep")
            found = Path(included[1])
            if not found.exists():
                found = path.parent / included[1]
            yield from _statements(read_text(found), found, depth + 1)
        elif bound := re.fullmatch(r"([\w./]+)\s*=\s*(.+)", statement):
            yield block + bound[1], _value(bound[2])
        elif re.fullmatch(r"[\w./]+:", statement):
            block = f"{statement[:-1]}."
        elif statement and not statement.startswith(("import ", "from ")):
            raise UsageError(f"{path}:{number} is not a gin binding: {statement[:80]}")
    if pending:
        raise UsageError(f"{path} ends in the middle of a binding: {pending[:80]}")


def _without_comment(line: str) -> str:
    """Remove the line's comment. A # within quotes does not begin one."""
    return re.sub(r"""('[^']*'|"[^"]*")|#.*""", lambda match: match[1] or "", line)


def _has_open_bracket(text: str) -> bool:
    opened = sum(map(text.count, "([{"))
    closed = sum(map(text.count, ")]}"))
    return opened > closed


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text  # a reference (@) or a macro (%)
