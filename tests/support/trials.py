"""Trials of small programs."""

import textwrap
from pathlib import Path

from support import report


def write(name, source):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(source).lstrip("\n"))


def trial(target, source, *flags, command="python train.py", **options):
    """Give the report of `check --run`. `target` is an Environment or the path of a Python."""
    write("train.py", source)
    python = getattr(target, "python", target)
    return report("check", "--static", "--yes", "--python", python, "--run", command, *flags, **options)


def outcome(*arguments, **options):
    return trial(*arguments, **options)["run"]["outcome"]
