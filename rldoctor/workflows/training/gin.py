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
    values = dict(pair for path in files for pair in _statements(read_text(path), path, 0))
    values |= dict(pair for binding in bindings for pair in _statements(binding, Path("--gin-binding"), 0))
    macros = {name: values.pop(name) for name in list(values) if "." not in name}
    result, known, other = Configuration(), {each.name for each in fields(Settings)}, {}
    for binding, value in values.items():
        value = macros.get(value[1:], value) if isinstance(value, str) and value.startswith("%") else value
        holder, _, name = binding.rpartition(".")
        if name in ("agent_name", "game_name", "environment_name", "version", "num_iterations"):
            other[name] = value
        elif name == "optimizer" or binding.endswith("create_optimizer.name"):
            result.settings["optimizer"] = re.sub(r"^@.*\.|optimizer(\(\))?$", "", str(value).lower())
        elif _RENAMED.get(name, name) in known and _HOLDERS.fullmatch(holder):
            result.settings[_RENAMED.get(name, name)] = value
        elif name not in _ALREADY_SO or value != _ALREADY_SO[name]:
            result.unsupported.append(binding)
        if "Agent" in holder and not result.agent:
            result.agent = next((a for k, a in _AGENTS.items() if k.replace("_", "") in holder.lower()), None)
    _add_run(result, other)
    return result


def _add_run(result: Configuration, other: dict[str, Any]) -> None:
    if "agent_name" in other:
        result.agent = _AGENTS.get(str(other["agent_name"]).removeprefix("jax_"))
        if not result.agent:
            raise UsageError(f"the gin agent {other['agent_name']!r} is not one of {', '.join(_AGENTS)}")
    if "game_name" in other:
        result.env = f"ALE/{other['game_name']}-v5"
    elif "environment_name" in other:
        result.env = f"{other['environment_name']}-{other.get('version', 'v0')}"
    iterations, each = other.get("num_iterations"), result.settings.get("evaluation_period", Settings.evaluation_period)
    if isinstance(iterations, int) and isinstance(each, int):
        result.steps = iterations * each


def _statements(text: str, path: Path, depth: int) -> Iterator[tuple[str, Any]]:
    pending, block = "", ""
    for number, line in enumerate(text.split("\n"), 1):
        block = block if pending or line[:1].isspace() or not line else ""
        pending += re.sub(r"""('[^']*'|"[^"]*")|#.*""", lambda match: match[1] or "", line).strip()
        if pending.endswith("\\") or sum(map(pending.count, "([{")) > sum(map(pending.count, ")]}")):
            pending = pending.removesuffix("\\")
            continue
        statement, pending = pending, ""
        if included := re.fullmatch(r"""include\s+['"](.+)['"]""", statement):
            if depth == _MOST_INCLUDES:
                raise UsageError(f"{path} includes files more than {_MOST_INCLUDES} deep")
            found = Path(included[1]) if Path(included[1]).exists() else path.parent / included[1]
            yield from _statements(read_text(found), found, depth + 1)
        elif bound := re.fullmatch(r"([\w./]+)\s*=\s*(.+)", statement):
            yield block + bound[1], _value(bound[2])
        elif re.fullmatch(r"[\w./]+:", statement):
            block = f"{statement[:-1]}."
        elif statement and not statement.startswith(("import ", "from ")):
            raise UsageError(f"{path}:{number} is not a gin binding: {statement[:80]}")
    if pending:
        raise UsageError(f"{path} ends in the middle of a binding: {pending[:80]}")


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text  # a reference (@) or a macro (%)
