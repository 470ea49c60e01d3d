"""The new environment is the one that the authors had, and the next person can make it again."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import report, rldoctor
from support.drift import publish
from support.projects import commit

RUN = ("--yes", "--run", "python train.py")
BACKEND = """
import os, zipfile

def _wheel(folder, name, content):
    with zipfile.ZipFile(os.path.join(folder, "world-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr(name, content)
        wheel.writestr("world-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: world\\nVersion: 1\\n")
        wheel.writestr("world-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("world-1.dist-info/RECORD", "")
    return "world-1-py3-none-any.whl"

def build_wheel(folder, config_settings=None, metadata_directory=None):
    return _wheel(folder, "world.py", open("world.py").read())

def build_editable(folder, config_settings=None, metadata_directory=None):
    return _wheel(folder, "world.pth", os.getcwd())
"""
WORLD = {
    "pyproject.toml": '[project]\nname = "world"\nversion = "1"\n'
    '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "world.py": "REWARD = 1\n",
}


def reward_in(paper):
    command = [paper.absolute() / ".venv/bin/python", "-B", "-c", "import world; print(world.REWARD)"]
    return int(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def test_a_git_dependency_is_taken_at_the_projects_day(clone):
    commit("remote", "2021-01-01", WORLD)
    commit("remote", "2024-01-01", {"world.py": "REWARD = 100\n"})
    paper = clone(needs=[f"world @ git+{Path('remote').absolute().as_uri()}"], train="import world\n")
    report("setup", paper, *RUN, status=0)
    assert reward_in(paper) == 1


def test_an_editable_folder_follows_later_edits_and_is_locked_by_a_relative_path(clone):
    files = {f"envs/{name}": text for name, text in WORLD.items()}
    paper = clone(needs=[], train="import world\n", **files, **{"requirements.txt": "-e ./envs\n"})
    report("setup", paper, *RUN, "--lock", paper / "lock.txt", status=0)
    (paper / "envs/world.py").write_text("REWARD = 22\n")
    assert reward_in(paper) == 22
    lock = (paper / "lock.txt").read_text()
    assert "-e ./envs" in lock
    assert str(paper.absolute()) not in lock


def test_a_notebook_is_read_as_code_and_run_as_the_command(clone, index):
    publish(index, "plotter", "1.0", day="2020-01-01")
    cells = [["%matplotlib inline\n", "import agent, plotter\n"], ["agent.train()\n"]]
    notebook = {
        "nbformat": 4,
        "metadata": {},
        "cells": [{"cell_type": "code", "metadata": {}, "outputs": [], "source": lines} for lines in cells],
    }
    paper = clone(**{"train.ipynb": json.dumps(notebook)})
    document = report("setup", paper, "--yes", "--run", "train.ipynb", status=0)
    assert "plotter" in document["packages"]


def test_a_version_in_the_readmes_prose_is_used(clone, index):
    for version in ("0.10.5", "0.21.0"):
        publish(index, "gym", version, day="2020-01-01")
    paper = clone(needs=["gym"], train="import gym\n", **{"README.md": "Known dependencies: OpenAI gym (0.10.5).\n"})
    assert report("setup", paper, *RUN, status=0)["packages"]["gym"] == "0.10.5"


def test_without_a_command_the_readmes_is_offered_and_not_run(clone):
    readme = "Train with:\n\n```sh\npython train.py --seed 3\n```\n"
    paper = clone(train="if __name__ == '__main__':\n    raise SystemExit(1)\n", **{"README.md": readme})
    assert "python train.py --seed 3" in rldoctor("setup", paper, "--yes").stdout


def test_a_compiled_package_that_came_later_moves_the_day_no_further_than_it_must(clone, index):
    for version, day in (("1.0", "2022-06-20"), ("2.0", "2025-01-01")):
        publish(index, "scipy", version, day=day)
    document = report("setup", clone(needs=["agent", "scipy"]), *RUN, status=0)
    assert (document["packages"]["scipy"], document["packages"]["core"]) == ("1.0", "1.3")


def test_a_repository_that_the_user_adds_is_taken_at_the_projects_day_unless_they_name_a_revision(clone):
    commit("remote", "2021-01-01", WORLD)
    commit("remote", "2024-01-01", {"world.py": "REWARD = 100\n"})
    subprocess.run(["git", "-C", "remote", "branch", "latest"], check=True)
    paper, source = clone(needs=[], train="import world\n"), f"world @ git+{Path('remote').absolute().as_uri()}"
    for revision, reward in (("", 1), ("@latest", 100)):
        report("setup", paper, *RUN, "--with", source + revision, status=0)
        assert reward_in(paper) == reward
        shutil.rmtree(paper / ".venv")


def test_an_undeclared_package_is_of_the_projects_day_even_if_its_requirements_clash(clone, index):
    publish(index, "baselines", "0.1", day="2018-01-01")
    publish(index, "baselines", "0.2", "wrappers = 1\n", ["core<1.1"], "2019-01-01")
    publish(index, "baselines", "0.3", "", day="2025-01-01")
    paper = clone(needs=["core>=1.2"], train="import core\nfrom baselines import wrappers\n")
    document = report("setup", paper, *RUN, status=0)
    assert (document["packages"]["baselines"], document["packages"]["core"]) == ("0.2", "1.3")
    assert any("without what it requires" in finding["cause"] for finding in document["findings"])


@pytest.mark.uv_messages
def test_a_release_whose_requirements_only_an_old_pip_takes_is_installed_whole(clone, index):
    metadata = "Version: 1\\nRequires-Dist: core (>=1.)\\n"
    backend = BACKEND.replace("Version: 1\\n", metadata, 1)
    files = {
        "PKG-INFO": "Name: world\n",
        "setup.py": "",
        "pyproject.toml": "[build-system]" + WORLD["pyproject.toml"].partition("[build-system]")[2],
        "backend.py": backend,
        "world.py": "import core\nREWARD = 1\n",
    }
    index.add_source("world", "1", {name: text.encode() for name, text in files.items()}, "2021-01-01")
    paper = clone(needs=["world"], train="import world\n")
    report("setup", paper, *RUN, status=0)
    assert reward_in(paper) == 1
    report("check", "--python", paper / ".venv", "--static", "--fail-on", "warning", status=0)
