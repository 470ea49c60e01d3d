"""The environment that a recipe describes, and a shell inside it as its user would have."""

import contextlib
import json
import os
import runpy
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bare_debian

from rldoctor.base.system import processes

CACHE = Path(os.environ.get("CASES_CACHE", Path.home() / ".cache/rldoctor-cases"))
_PYENV = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
_CHECKOUT = Path(__file__).resolve().parents[2]
_DRIVER = _CHECKOUT / "tests/support/driver/__init__.py"
_LONGEST_STEP_SECONDS = 1800


class BuildError(Exception):
    pass


@dataclass(frozen=True)
class Environment:
    name: str
    recipe: dict[str, Any]
    tool: Path  # the environment of the tool under test, which a bare system must see

    @property
    def folder(self) -> Path:
        return CACHE / self.name / "work"

    @property
    def prefix(self) -> Path:
        return self.folder / "env"

    @property
    def python(self) -> Path:
        return self.prefix / "bin/python"

    @contextlib.contextmanager
    def fresh(self) -> Iterator[None]:
        """Within this the environment is as its recipe leaves it. It is made of links to a build that is kept."""
        built, layer = self.folder.with_name("pristine"), self.folder.with_name("overlay")
        record = self.folder.with_name("pristine.json")
        inputs = [self.recipe.get(key) for key in ("python", "conda", "steps")]
        shutil.rmtree(self.folder, ignore_errors=True)
        try:
            if record.exists() and json.loads(record.read_text()) == [inputs, stamps(built)]:
                _link_copy(built, self.folder)
            else:
                self._build()
                shutil.rmtree(built, ignore_errors=True)
                _link_copy(self.folder, built)
                record.write_text(json.dumps([inputs, stamps(built)]))
            history = self.prefix / "conda-meta/history"
            if history.exists():  # conda appends to it, which would reach the kept build
                Path(shutil.copy2(history, history.with_suffix(".own"))).replace(history)
            if "driver" in self.recipe:
                runpy.run_path(str(_DRIVER))["build"](self.folder / "driver", **self.recipe["driver"])
            yield
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
            shutil.rmtree(layer, ignore_errors=True)

    def set_up(self, line: str) -> processes.Finished:
        """Run a line with the environment activated, but on this system and without the recipe's variables."""
        return self._bash(line, self._activated(), _LONGEST_STEP_SECONDS)

    def run(self, line: str, *, offline: bool = False, seconds: float = _LONGEST_STEP_SECONDS) -> processes.Finished:
        """Run a line where the fault shows: with the recipe's variables, driver and system."""
        variables = {**self._activated(), "XDG_STATE_HOME": str(self.folder / "state"), "COLUMNS": "1000"}
        for name, value in self.recipe.get("env", {}).items():
            variables[name] = value.replace("$CASE", str(self.folder))
        if "driver" in self.recipe:
            driver, libraries = self.folder / "driver", variables.get("LD_LIBRARY_PATH")
            variables["PATH"] = f"{driver}:{variables['PATH']}"
            variables["LD_LIBRARY_PATH"] = f"{libraries}:{driver}" if libraries else str(driver)
        if self.recipe.get("bare"):
            inside = f"cd {shlex.quote(str(self.folder))} && {line}"
            shared = [_PYENV, _CHECKOUT, self.tool, self.folder]
            line = bare_debian.enter(CACHE / "bare-debian", self.folder.with_name("overlay"), shared, inside)
        if offline:
            line = shlex.join(["unshare", "--net", "bash", "-c", line])
        return self._bash(line, variables, seconds)

    def _bash(self, line: str, variables: dict[str, str], seconds: float) -> processes.Finished:
        return processes.run(["bash", "-c", line], timeout=seconds, env=variables, cwd=str(self.folder))

    def _activated(self) -> dict[str, str]:
        return {
            **{name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")},
            "CONDA_PREFIX" if self.recipe.get("conda") else "VIRTUAL_ENV": str(self.prefix),
            "PATH": f"{self.python.parent}:{os.environ['PATH']}",
            "CASE": str(self.folder),
            "PYTHONUSERBASE": str(self.folder / "user"),
            "UV_CACHE_DIR": str(CACHE / "uv"),
        }

    def _build(self) -> None:
        version = self.recipe["python"]
        if self.recipe.get("conda"):
            create = f'micromamba create -qy -p "$CASE/env" -c conda-forge python={version} pip'
        else:
            base = max(_PYENV.glob(f"versions/{version}.*/bin/python"), default=f"python{version}")
            create = shlex.join([str(base), "-m", "venv", str(self.prefix)])
        self.folder.mkdir(parents=True)
        for step in [create, *self.recipe.get("steps", [])]:
            done = self.set_up(step)
            if not done.ok:
                raise BuildError(f"`{step}` {done.ending}: {done.stderr[-500:]}")


def files(folder: Path) -> list[Path]:
    """Without bytecode caches, which any import may write."""
    walk = (each for each in os.walk(folder) if "__pycache__" not in each[0])
    return [Path(parent, name) for parent, _, names in walk for name in names]


def stamps(folder: Path) -> dict[str, list[int]]:
    """Each file's size and time."""
    return {str(path): [(found := path.lstat()).st_size, found.st_mtime_ns] for path in files(folder)}


def _link_copy(source: Path, target: Path) -> None:
    subprocess.run(["cp", "--archive", "--link", source, target], check=True)
