"""Set up .venv from a fresh clone, with nothing but Python, and then:

python scripts/dev.py demo            check the environment, then run the DQN bench in it
python scripts/dev.py test [ARGS]     run the tests; ARGS go to pytest
python scripts/dev.py lint            run ruff and mypy
python scripts/dev.py oldest-uv       run the tests that read uv's messages, on the oldest uv that we allow
python scripts/dev.py lock            move the releases in scripts/constraints.txt to today's
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
LOCK = "scripts/constraints.txt"
LOCKED = ("--constraint", LOCK)
TESTED_TORCH = "torch==2.13.0"
OLDEST_UV = "uv==0.12.0"
PYTEST = ("pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal")


def run(program: str, *arguments: str) -> None:
    variables = {**os.environ, "VIRTUAL_ENV": str(VENV), "PATH": f"{SCRIPTS}{os.pathsep}{os.environ.get('PATH', '')}"}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests import each framework dozens of times
    if status := subprocess.call([str(SCRIPTS / program), *arguments], cwd=ROOT, env=variables):
        sys.exit(status)


def pip_install(*arguments: str) -> None:
    """torch comes through pip, which honours the index or folder that a machine has for its CPU build."""
    run("python", "-m", "pip", "install", "--quiet", "--no-compile", *arguments)


def set_up(*arguments: str) -> None:
    if not (SCRIPTS / "pip").exists() and not (SCRIPTS / "pip.exe").exists():
        venv.create(VENV, with_pip=True)
    pip_install(*LOCKED, "uv")
    run("uv", "pip", "install", "--quiet", *LOCKED, "--build-constraint", LOCK, *arguments)


def set_up_for_tests() -> None:
    set_up("--editable", ".[atari,jax,tensorflow,ray,mcp]", "--group", "test")
    pip_install(*LOCKED, TESTED_TORCH)


def demo() -> None:
    set_up("--editable", ".[atari]")
    on_this_machine = subprocess.run(
        [SCRIPTS / "rldoctor", "check", "--python", VENV, "--static", "--require-gpu"], capture_output=True, check=False
    )
    if on_this_machine.returncode == 0:  # there is a GPU, so take the build that suits it
        run("rldoctor", "recommend", "torch", "--format", "requirements", "--output", str(VENV / "torch.txt"))
        pip_install("--requirement", str(VENV / "torch.txt"))
    else:
        pip_install(*LOCKED, TESTED_TORCH)
    run("rldoctor", "check")
    run("rldoctor", "bench", "--agent", "dqn", "--backend", "torch")


def test(*arguments: str) -> None:
    set_up_for_tests()
    run(*PYTEST, *arguments)


def oldest_uv() -> None:
    """The lock holds the newest uv that we allow, so the ordinary tests cover that end."""
    set_up_for_tests()
    pip_install(OLDEST_UV)
    try:
        run(*PYTEST, "-m", "uv_messages and not slow")
    finally:
        pip_install(*LOCKED, "uv")


def lint() -> None:
    set_up("--editable", ".", "--group", "lint")
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")


def lock() -> None:
    set_up("--editable", ".")
    torch = VENV / "tested-torch.txt"
    torch.write_text(TESTED_TORCH)
    everything = ["pyproject.toml", str(torch), "--all-extras", "--group=test", "--group=lint"]
    form = ["--no-annotate", "--custom-compile-command=python scripts/dev.py lock", f"--output-file={LOCK}"]
    run("uv", "pip", "compile", "--quiet", "--upgrade", "--universal", "--python-version=3.10", *everything, *form)


if __name__ == "__main__":
    commands = {"demo": demo, "test": test, "lint": lint, "oldest-uv": oldest_uv, "lock": lock}
    if len(sys.argv) < 2 or sys.argv[1] not in commands or (sys.argv[2:] and sys.argv[1] != "test"):
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
