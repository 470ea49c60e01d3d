"""What a search must never do, however the command or the machine behaves."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import RLDOCTOR, contents, eventually, linux_only, problems, processes_with
from support.drift import NEW_CORE, moved, publish, with_run, write_script
from support.environments import Environment

from rldoctor.diagnose.trial.command import parse_command


def scratch_folders():
    """os.walk, unlike rglob, goes on when a folder is deleted under it."""
    return [name for _, names, _ in os.walk(Path.cwd()) for name in names if name.startswith(".rldoctor-scratch-")]


def test_a_declared_requirement_is_kept(drifted, index):
    publish(index, "viewer", "1.0", requires=["core>=2"], day="2023-06-01")
    document = with_run("fix", drifted.install("viewer"), "--apply", "--yes", status=1)
    assert (moved(document), "no-cure-found" in problems(document)) == ({}, True)


def test_the_users_constraints_are_kept(drifted):
    Path("constraints.txt").write_text("core!=1.3\n")
    document = with_run("fix", drifted, env={"PIP_CONSTRAINT": os.path.abspath("constraints.txt")})
    assert moved(document) == {"core": "1.2"}


def test_the_users_own_build_is_not_replaced(drifted, index):
    fork = publish(index, "core", "2.2", NEW_CORE)
    drifted.install(str(fork.rename(Path.cwd() / fork.name)))
    before = contents(drifted.folder)
    with_run("fix", drifted, "--apply", "--yes", status=1)
    assert contents(drifted.folder) == before


def test_a_cure_that_breaks_another_library_is_not_taken(drifted, index):
    publish(index, "pettingzoo", "1.0", "from core import advance\n", ["core"], "2023-06-01")
    with_run("fix", drifted.install("pettingzoo"), "--apply", "--yes", status=1)
    assert drifted.runs("import pettingzoo")


def test_a_bug_of_the_users_is_called_that_and_costs_no_trial(drifted):
    write_script("import agent\nprint(undefined)\n")
    document = with_run("fix", drifted, "--apply", "--yes", status=1)
    assert document["findings"][0]["title"] == "your own code fails, in train.py, line 2"
    assert (moved(document), "search" in document) == ({}, False)


def test_with_no_cure_the_line_to_change_is_named(drifted):
    write_script("import core\ncore.never_there()\n")
    ruled_out = problems(with_run("fix", drifted, status=1))["no-cure-found"]
    assert "These did not cure it: (core " in ruled_out["cause"]
    assert ruled_out["fix"]["summary"] == "change train.py, line 2: core.never_there()"


def test_with_no_cure_another_python_is_named(env, index):
    publish(index, "agent", "1.0", "def later[[syntax]]\n", day="2021-01-01")
    write_script("import agent\n")
    ruled_out = problems(with_run("fix", env.install("agent"), status=1))["no-cure-found"]
    assert ruled_out["fix"]["summary"].startswith("use a Python newer than 3.")


def test_a_command_that_fails_only_sometimes_changes_nothing(drifted, index):
    asked = []
    index.refuses = lambda path: path.endswith("luck") and (asked.append(path) or len(asked) == 1)
    attempt = f"try:\n    urllib.request.urlopen('{index.url}/?luck')\nexcept OSError:\n    lucky = False\n"
    write_script(f"import agent, urllib.request\nlucky = True\n{attempt}assert lucky\n")
    document = with_run("fix", drifted, "--apply", "--yes", status=1)
    assert (moved(document), "command-flaky" in problems(document)) == ({}, True)


@linux_only
@pytest.mark.parametrize("start", ["absolute interpreter", "shebang", "shell"])
def test_trials_use_the_scratch_environment_however_the_command_starts(drifted, start):
    script = Path(drifted.python).with_name("train")
    script.write_text(f"#!/bin/sh\n'''exec' '{drifted.python}' \"$0\"\n' '''\nimport agent\nagent.train()\n")
    script.chmod(0o755)
    commands = {
        "absolute interpreter": f"'{drifted.python}' train.py",
        "shebang": "train",
        "shell": "sh -c 'python train.py'",
    }
    assert moved(with_run("fix", drifted, command=commands[start])) == {"core": "1.3"}


def test_a_command_that_uses_another_environment_gives_no_false_trials(drifted, tmp_path):
    other = Environment(tmp_path / "other").install("agent", deps=True)
    document = with_run("fix", drifted, command=f"'{other.python}' train.py", status=1)
    assert ("search" in document, moved(document)) == (False, {})
    assert "command-in-other-environment" in problems(document)


def test_a_command_that_keeps_working_is_cured_and_its_children_are_ended(drifted, tmp_path):
    child = [sys.executable, "-c", "import time; time.sleep(600)", str(tmp_path)]
    starting = f"subprocess.Popen({child}, start_new_session=True)"
    write_script(f"import agent, subprocess, sys\nagent.train()\n{starting}\nwhile True: sum(range(1000))\n")
    assert moved(with_run("fix", drifted, "--run-for", "2s")) == {"core": "1.3"}
    assert not processes_with(str(tmp_path))


def test_a_release_that_deadlocks_is_no_cure(drifted, index):
    publish(index, "core", "1.4", "import queue\ndef step(): queue.Queue().get()\n", day="2022-06-01")
    assert moved(with_run("fix", drifted, "--run-for", "2s")) == {"core": "1.3"}


def test_a_trial_that_the_budget_cuts_short_proves_nothing(drifted):
    write_script("import agent, time\nagent.train()\ntime.sleep(600)\n")
    document = with_run("fix", drifted, "--budget", "3s", "--apply", "--yes", status=1)
    assert (moved(document), scratch_folders()) == ({}, [])
    assert "its time ran out" in problems(document)["no-cure-found"]["cause"]


def test_a_lost_index_stops_the_search_and_leaves_nothing(drifted, index):
    before = contents(drifted.folder)
    index.refuses = lambda path: path.endswith(".whl")
    document = with_run("fix", drifted, "--apply", "--yes", status=1)
    assert "index cannot be used" in document["search"]["stopped"]
    assert (contents(drifted.folder), scratch_folders()) == (before, [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("ending", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_an_interrupted_search_leaves_no_scratch_and_no_process(drifted, ending):
    token = os.urandom(8).hex()
    write_script(f"import agent, os\nagent.train()\nos.system('sh -c \"sleep 600; :\" {token}')\n")
    before = contents(drifted.folder)
    words = ["fix", "--python", drifted.folder, "--run", "python train.py", "--apply", "--yes"]
    with subprocess.Popen(
        [*RLDOCTOR, *words], stderr=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as doctor:
        eventually(lambda: processes_with(token))
        assert scratch_folders()
        doctor.send_signal(ending)
    eventually(lambda: not scratch_folders() and not processes_with(token))
    assert contents(drifted.folder) == before


@pytest.mark.parametrize("hiding", ["--ignore=program-failed", "--select=numpy-abi-mismatch"])
def test_no_filter_makes_a_failing_command_pass(drifted, hiding):
    assert "program-failed" in problems(with_run("check", drifted, hiding, status=1))


@pytest.mark.parametrize("word", ["--note=the '90s", "--tags=a | b", ">"])
def test_quoted_text_in_a_command_stays_text(word):
    flag, equals, text = word.rpartition("=")
    assert parse_command(f'python train.py {flag}{equals}"{text}"').words == ("python", "train.py", word)
