"""Cures that are no release of a package: variables, a display, and edits that are the user's to make."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import contents, linux_only
from support.drift import moved, publish, with_run, write_script

from rldoctor import api

RENDERER = """
import os
if os.environ.get("MUJOCO_GL") != "egl":
    raise RuntimeError("an OpenGL platform library has not been loaded into this process")
"""
NUMPY_2 = """
__version__ = "2.0.2"
def __getattr__(name):
    raise AttributeError(f"module 'numpy' has no attribute {name!r}")
"""


def finding(document, id):
    return next(each for each in document["findings"] if each["id"] == id)


def test_a_variable_is_saved_in_the_environment_and_undone(env, index):
    publish(index, "mujoco", "3.0", RENDERER)
    write_script("import mujoco\n")
    before = contents(env.install("mujoco").folder)
    assert with_run("fix", env, "--static", "--apply", "--yes", status=0)["applied"]
    assert env.runs("import mujoco")
    assert (api.undo(env.folder).ok, contents(env.folder)) == (True, before)


def test_a_variable_of_the_users_shell_is_theirs_to_change(drifted, index):
    refusal = "raise RuntimeError('bad value in the environment variable TRACKER_MODE')"
    publish(index, "tracker", "1.0", f"import os\nif os.environ.get('TRACKER_MODE'):\n    {refusal}\n")
    write_script("import tracker\n")
    before = contents(drifted.install("tracker").folder)
    document = with_run("fix", drifted, "--apply", "--yes", env={"TRACKER_MODE": "off"}, status=1)
    assert "unset TRACKER_MODE" in finding(document, "cure-is-yours")["fix"]["commands"]
    assert contents(drifted.folder) == before


@linux_only
@pytest.mark.skipif(not shutil.which("Xvfb"), reason="needs Xvfb")
def test_a_virtual_display_is_proved_and_handed_over(env, index, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    refusal = """raise RuntimeError('pyglet.canvas.xlib.NoSuchDisplayException: Cannot connect to "None"')"""
    publish(index, "viewer", "1.0", f"import os\nif not os.environ.get('DISPLAY'):\n    {refusal}\n")
    write_script("import viewer\n")
    document = with_run("fix", env.install("viewer"), status=1)
    assert finding(document, "cure-is-yours")["fix"]["commands"][0].startswith("xvfb-run")


def test_an_edit_is_proved_and_handed_over_as_a_patch(env, index):
    publish(index, "numpy", "2.0.2", NUMPY_2)
    source = "import numpy as np\nprint(np.float(1))\n"
    write_script(source)
    document = with_run("fix", env.install("numpy"), "--static", status=1)
    assert Path("train.py").read_text() == source
    subprocess.run(finding(document, "cure-is-yours")["fix"]["commands"][0], shell=True, check=True)
    assert env.runs("import train")


def test_a_cure_inside_the_projects_bounds_comes_first(drifted, index):
    publish(index, "agent", "2.0", "import core\ndef train():\n    core.advance()\n", ["core"], "2023-06-01")
    Path("requirements.txt").write_text("agent\ncore>=2\n")
    assert moved(with_run("fix", drifted, "--project", ".")) == {"agent": "2.0"}


def test_an_edit_of_a_notebook_changes_only_its_lines(env, index):
    publish(index, "numpy", "2.0.2", NUMPY_2)
    cells = [["import numpy as np\n", "%matplotlib inline"], ['print("é", np.float(1))']]
    notebook = {"cells": [{"cell_type": "code", "source": lines} for lines in cells]}
    text = json.dumps(notebook, indent=1, ensure_ascii=False)
    for name in ("train.ipynb", "other.ipynb"):
        Path(name).write_text(text, encoding="utf-8")
    document = with_run("fix", env.install("numpy"), "--static", command="train.ipynb", status=1)
    subprocess.run(finding(document, "cure-is-yours")["fix"]["commands"][0], shell=True, check=True)
    assert Path("train.ipynb").read_text(encoding="utf-8") == text.replace("np.float", "float")
    assert Path("other.ipynb").read_text(encoding="utf-8") == text


@linux_only
def test_a_crash_is_named_by_its_last_words(env, index):
    complaint = "F0101 flags.cc:9] Unknown flags in SOLVER_FLAGS: --fast"
    crash = (
        f"import os\nif os.environ.get('SOLVER' + '_FLAGS'):\n    print({complaint!r}, flush=True)\n    os.abort()\n"
    )
    publish(index, "solver", "1.0", crash)
    write_script("import solver\n")
    document = with_run("fix", env.install("solver"), "--static", env={"SOLVER_FLAGS": "--fast"}, status=1)
    assert finding(document, "program-failed")["title"] == "solver crashes: Unknown flags in SOLVER_FLAGS: --fast"
    assert finding(document, "cure-is-yours")["fix"]["commands"] == ["unset SOLVER_FLAGS"]


@linux_only
def test_a_forked_worker_that_waits_for_its_parents_threads_gets_one_of_its_own(env, index, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    multiply = "import os, time\ndef multiply():\n    time.sleep(0 if os.getenv('OMP_NUM' + '_THREADS') else 999)\n"
    publish(index, "scikit-pool", "1.0", multiply)
    fork = "multiprocessing.get_context('fork').Process(target=scikit_pool.multiply).start()"
    write_script(f"import multiprocessing, scikit_pool\n{fork}\n")
    document = with_run("fix", env.install("scikit-pool"), "--static", "--run-for", "2s")
    assert moved(document) == {"OMP_NUM_THREADS=1": None}
