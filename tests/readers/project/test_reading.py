"""What a project says of itself, and an environment held against it."""

from pathlib import Path

import pytest
from support import problems, report
from support.drift import moved, publish_history
from support.environments import Environment
from support.projects import commit

from rldoctor.readers.project.reading import read_project

DECLARATIONS = {
    "requirements.txt": "core>=1.1\n",
    "setup.py": "from setuptools import setup\nopen('ran', 'w')\nsetup(install_requires=['core>=1.1'])\n",
    "setup.cfg": "[options]\ninstall_requires =\n    core>=1.1\n",
    "pyproject.toml": '[project]\nname = "paper"\nversion = "1"\ndependencies = ["core>=1.1"]\n',
    "Pipfile": '[packages]\ncore = ">=1.1"\n',
    "environment.yml": "dependencies:\n  - pip:\n    - core>=1.1\n",
    "pixi.toml": '[workspace]\nchannels = []\nplatforms = ["linux-64"]\n[pypi-dependencies]\ncore = ">=1.1"\n',
}


@pytest.mark.parametrize("file", DECLARATIONS)
def test_every_kind_of_file_gives_the_same_need_and_none_is_run(file):
    project = read_project(commit("paper", "2021-03-01", {file: DECLARATIONS[file]}))
    assert ([str(need) for need in project.needs], list(Path().rglob("ran"))) == (["core>=1.1"], [])


def test_the_date_is_that_of_the_code_and_not_of_a_late_readme():
    commit("paper", "2021-03-01", {"train.py": "import core\n" * 30})
    commit("paper", "2023-01-01", {"train.py": "import core\n" * 30 + "# Cite us.\n"})
    assert read_project(commit("paper", "2025-01-01", {"README.md": "An award!"})).date == "2021-03-01"


def test_only_what_the_command_loads_is_required():
    files = {
        "train.py": "import os, core, tools\ntry:\n    import wandb\nexcept ImportError:\n    pass\n",
        "tools.py": "import yaml\ndef plot():\n    import matplotlib\n",
        "other.py": "import jax\n",
        "tests/test_all.py": "import pytest\n",
    }
    project = read_project(commit("paper", "2021-03-01", files), ["python", "train.py"])
    assert {each.module for each in project.imports if each.reach == "required"} == {"core", "yaml"}


def test_an_empty_environment_is_warned_of_and_with_the_flag_is_repaired(env, index):
    publish_history(index)
    Path("requirements.txt").write_text("core<2\n")
    noticed = problems(report("check", "--python", env.folder, status=0))
    assert noticed["project-requirement-missing"]["severity"] == "warning"
    target = ("--python", env.folder, "--project", ".")
    assert list(problems(report("check", *target, status=1))) == ["project-requirement-missing"]
    assert moved(report("fix", *target, "--apply", "--yes", status=0)) == {"core": "1.3"}


def test_the_project_s_own_environment_is_mentioned_and_with_the_flag_examined(tmp_path):
    own = Environment(tmp_path / "venv")
    Path("requirements.txt").write_text("")
    assert "project-environment-passed-over" in [each["id"] for each in report("check", "--static")["findings"]]
    assert report("check", "--static", "--project", ".")["python"]["executable"] == own.python
