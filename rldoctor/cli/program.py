"""The flags with which `check`, `fix` and `setup` are handed the user's program and project."""

from pathlib import Path
from typing import Annotated

from typer import Option

Run = Annotated[
    str | None, Option("--run", metavar="CMD", help='Your own command, such as "python train.py". It is the judge.')
]
RunFor = Annotated[
    str, Option("--run-for", metavar="TIME", help="How long to watch the command work, not counting its start.")
]
Budget = Annotated[str, Option("--budget", metavar="TIME", help="With --run: how long to search for a cure.")]
SetupBudget = Annotated[
    str, Option("--budget", metavar="TIME", help="The time for the whole set-up, downloads and builds included.")
]
ProjectFolder = Annotated[
    Path | None, Option("--project", metavar="DIR", help="Hold the environment against this project's needs too.")
]
