"""The flags that commands share."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from rldoctor.base.errors import UsageError


class Format(str, Enum):
    text = "text"
    json = "json"
    markdown = "markdown"
    html = "html"
    junit = "junit"
    sarif = "sarif"
    github = "github"


class FailOn(str, Enum):
    error = "error"
    warning = "warning"
    unknown = "unknown"

    @property
    def severities(self) -> list[str]:
        """This one, and those above it."""
        return [each.value for each in FailOn][: list(FailOn).index(self) + 1]


Python = Annotated[
    str | None,
    Option(
        "--python",
        metavar="PATH",
        help=(
            "An interpreter or an environment's folder. Default: the activated environment, then .venv, then "
            "python on PATH."
        ),
    ),
]
AsFormat = Annotated[
    Format, Option("--format", metavar="FORMAT", help="text, json, markdown, html, junit, sarif or github.")
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write to a file.")]
Threshold = Annotated[
    FailOn,
    Option("--fail-on", metavar="SEVERITY", help="Exit with 1 from this severity up: error, warning or unknown."),
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show each finding's evidence.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]

Static = Annotated[bool, Option("--static", help="Only read files; run no framework code.")]
RequireGpu = Annotated[bool, Option("--require-gpu", help="Make it an error to have no usable GPU.")]
Select = Annotated[list[str] | None, Option("--select", metavar="ID", help="Report only these findings.")]
Ignore = Annotated[list[str] | None, Option("--ignore", metavar="ID", help="Leave these findings out.")]

Gpu = Annotated[
    str | None, Option("--gpu", metavar="NAME", help='Judge for this card, such as "Tesla T4", sm_75 or none.')
]
DriverVersion = Annotated[
    str | None, Option("--driver", metavar="VERSION", help="Judge for this driver, such as 535.104.05.")
]
PythonVersion = Annotated[str | None, Option("--python-version", metavar="X.Y", help="Judge for this Python.")]
Platform = Annotated[str | None, Option("--platform", metavar="NAME", help="Judge for linux, windows or macos.")]

Agent = Annotated[str | None, Option("--agent", metavar="NAME", help="dqn (the default), c51, rainbow, iqn or sac.")]
Backend = Annotated[
    str | None,
    Option("--backend", metavar="NAME", help="torch, jax or tensorflow. Default: what your RL library trains with."),
]
Device = Annotated[str, Option("--device", metavar="NAME", help="auto, cuda or cpu.")]
Env = Annotated[
    str | None,
    Option(
        "--env", metavar="ID", help="A Gymnasium id or module:factory. Default: ALE/Pong-v5, or Pendulum-v1 for sac."
    ),
]
Seed = Annotated[int | None, Option("--seed", metavar="N", help="Default: 0.")]
Envs = Annotated[
    int | None, Option("--envs", metavar="N", help="Step this many environments at once, in worker processes.")
]
Ray = Annotated[str | None, Option("--ray", metavar="ADDRESS", help="Put the workers on this Ray cluster.")]
Config = Annotated[Path | None, Option("--config", metavar="FILE", help="Settings in TOML.")]
Gin = Annotated[list[Path] | None, Option("--gin", metavar="FILE", help="Settings in one of Dopamine's gin files.")]
GinBindings = Annotated[list[str] | None, Option("--gin-binding", metavar="BINDING", help="One more gin binding.")]
Set = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="One setting, such as gamma=0.95.")]
Timeout = Annotated[
    str,
    Option(
        "--timeout",
        metavar="TIME",
        help="Give up on a run that is silent for this long; a worker is replaced after half of it.",
    ),
]


def check_device(device: str, require_gpu: bool) -> None:
    if require_gpu and device == "cpu":
        raise UsageError("--require-gpu and --device cpu contradict each other")
