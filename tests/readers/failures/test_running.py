"""`check --run`: the user's command is the judge."""

from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from support import compile_library, linux_only, problems, report, rldoctor
from support.drift import publish, publish_history, with_run, write_script


def test_the_failure_names_the_caller_the_callee_and_what_is_gone(env, index):
    publish_history(index)
    write_script()
    (finding,) = problems(with_run("check", env.install("agent", deps=True), status=1)).values()
    assert finding["title"] == "agent uses core.step, which this core does not have"
    assert "agent 1.0 (agent, line 4) uses core.step, and core 2.1 does not have it" in finding["cause"]
    assert finding["fix"]["commands"] == ["rldoctor fix --run 'python train.py'"]


@linux_only
def test_a_compiled_class_is_traced_to_its_package(env, index, tmp_path):
    binary = compile_library(tmp_path / "_core.so", 'const char *names[] = {"other", "SimModel"};')
    files = {"sim/__init__.py": "model = type('SimModel', (), {})()", f"sim/_core{EXTENSION_SUFFIXES[0]}": binary}
    tasks = index.add("tasks", "1.0", {"tasks.py": "import sim\nsim.model.gone"}, ["sim"])
    env.install(index.add("sim", "3.0", files), tasks)
    Path("train.py").write_text("import tasks")
    (finding,) = problems(with_run("check", env, status=1)).values()
    assert finding["title"].startswith("tasks uses SimModel.gone, which this sim")


def test_a_fault_that_the_command_does_not_meet_is_set_apart(env, index):
    env.install(publish(index, "core", "2.0"), publish(index, "gymnasium", "1.0.0", requires=["core<2"]))
    write_script("import core\n")
    assert problems(report("check", "--python", env.folder))
    document = with_run("check", env, status=0)
    assert (problems(document), document["run"]["works"]) == ({}, True)
    assert any(finding["title"].startswith("Latent: ") for finding in document["findings"])


def test_a_full_disk_is_not_laid_at_any_package_s_door(env, index):
    publish_history(index)
    publish(index, "saver", "1.0", "raise OSError(28, 'No space left on device')\n", ["core<2"])
    write_script("import saver\n")
    document = with_run("check", env.install("core", "saver"), status=1)
    assert list(problems(document)) == ["program-failed"]
    assert "No space left" in document["findings"][0]["cause"]


def test_an_exit_with_no_traceback_is_a_failure(env):
    write_script("raise SystemExit(7)\n")
    assert "status 7" in with_run("check", env, status=1)["run"]["error"]


def test_a_worker_s_traceback_counts_even_while_its_parent_hangs(env):
    write_script("import threading, time\nthreading.Thread(target=lambda: 1 / 0).start()\ntime.sleep(600)\n")
    assert with_run("check", env, "--run-for", "2s", status=1)["run"]["error"].startswith("ZeroDivisionError")


def test_variables_may_come_before_the_command(env):
    write_script("import os\nassert os.environ['SEED'] == '1 2'\n")
    assert with_run("check", env, command="SEED='1 2' python train.py", status=0)["run"]["works"]


@pytest.mark.parametrize(
    ("command", "said"),
    [("", "needs a command"), ("python 'a", "cannot be split"), ("absent", "no program")],
)
def test_a_command_that_cannot_be_run_is_wrong_usage(env, command, said):
    done = rldoctor("check", "--python", env.folder, "--run", command)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_debug_logs_each_child_command_and_no_password(env):
    secret = {"PIP_INDEX_URL": "http://me:hunter2@127.0.0.1:9/simple"}
    done = rldoctor("--debug", "check", "--python", env.folder, "--run", "python -c pass", env=secret)
    assert (done.returncode, "-c pass" in done.stderr, "hunter2" in done.stderr) == (0, True, False)
