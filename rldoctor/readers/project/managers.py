"""Telling which tool keeps a project's environment."""

import re
from pathlib import Path

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.model.project import Manager

CONDA_FILES = re.compile(r"(environment|conda[-_]?env|conda|env)([-_.][\w.-]+)?\.ya?ml", re.IGNORECASE)
REQUIREMENTS_FILES = re.compile(r"([\w.-]+[-_.])?requirements?([-_.][\w.-]+)?\.(txt|in)", re.IGNORECASE)

# A lock file shows which tool was really used, so locks come before settings.
LOCKS: dict[str, Manager] = {"uv.lock": "uv", "poetry.lock": "poetry", "pixi.lock": "pixi", "Pipfile.lock": "pipenv"}
_MANIFESTS: dict[str, Manager] = {"pixi.toml": "pixi", "Pipfile": "pipenv"}
_TOOL_TABLES: dict[str, Manager] = {"pixi": "pixi", "poetry": "poetry", "uv": "uv"}


def find_manager(folder: Path) -> Manager | None:
    names = names_in(str(folder))
    for file, manager in (LOCKS | _MANIFESTS).items():
        if file in names:
            return manager
    pyproject = peek(folder / "pyproject.toml") if "pyproject.toml" in names else ""
    for tool, manager in _TOOL_TABLES.items():
        if re.search(rf"^\s*\[+tool\.{tool}[.\]]", pyproject, re.MULTILINE):
            return manager
    if any(is_conda_file(folder / name) for name in names):
        return "conda"
    if _is_package(folder, names, pyproject) or _has_requirements_file(folder, names):
        return "pip"
    return None


def _is_package(folder: Path, names: list[str], pyproject: str) -> bool:
    if "[project]" in pyproject or "setup.py" in names:
        return True
    return "setup.cfg" in names and "install_requires" in peek(folder / "setup.cfg")


def _has_requirements_file(folder: Path, names: list[str]) -> bool:
    listed = list(names)
    if "requirements" in names:
        listed += names_in(str(folder / "requirements"))
    return "base.txt" in listed or any(REQUIREMENTS_FILES.fullmatch(name) for name in listed)


def is_conda_file(path: Path) -> bool:
    """Tells whether the file describes a conda environment.

    The name is not enough: in RL projects, env.yaml is as often the settings of a simulator.
    """
    return bool(CONDA_FILES.fullmatch(path.name)) and "dependencies:" in peek(path).replace("\0", "")
