"""Real programs, and what the judge makes of each."""

import json
import sys
from pathlib import Path

import pytest
from support import linux_only, problems, rldoctor
from support.drift import moved, publish, with_run
from support.environments import Environment
from support.trials import outcome, trial, write

pytestmark = linux_only
SHORT = "--run-for=2s"
FOR_EVER = "import itertools, time\nfor step in itertools.count():\n    print(step)\n    time.sleep(0.05)\n"
WORKER = """
import multiprocessing, os, time
def work():
    {}
worker = multiprocessing.Process(target=work)
worker.start()
"""
DEATHS = {
    "thread": ("import threading\nthreading.Thread(target=lambda: 1 / 0).start()\n", "ZeroDivisionError"),
    "worker": (WORKER.format("1 / 0") + "worker.join()\n", "ZeroDivisionError"),
    "worker with a short file": (WORKER.format("import pickle; pickle.loads(b'')") + "worker.join()\n", "EOFError"),
    "worker that gives up": (WORKER.format("raise SystemExit('no simulator')") + "worker.join()\n", "worker"),
    "run left behind": (
        "import subprocess, sys, time\nif sys.argv[1:]:\n    time.sleep(1.5)\n    1 / 0\n"
        "subprocess.Popen([sys.executable, 'train.py', 'child'])\n",
        "ZeroDivisionError",
    ),
    "crashed worker": (WORKER.format("os.abort()") + "worker.join()\n", "Aborted"),
    "killed worker": (WORKER.format("os.system('kill -9 %d' % os.getpid())") + "worker.join()\n", "SIGKILL"),
}
HARMLESS = {
    "logged": "import logging\ntry:\n    1 / 0\nexcept Exception:\n    logging.exception('no checkpoint')\n",
    "a question": "import subprocess, sys\nsubprocess.call([sys.executable, '-c', 'import absent'])\n",
    "caught exit": "import sys\ntry:\n    sys.exit(2)\nexcept SystemExit:\n    print('going on')\n",
    "own kill": WORKER.format("time.sleep(60)") + "time.sleep(0.5)\nworker.kill()\nworker.join()\n",
}


@pytest.mark.parametrize(("source", "said"), DEATHS.values(), ids=DEATHS)
def test_a_death_fails_a_command_that_exits_with_0(env, source, said):
    run = trial(env, source, status=1)["run"]
    assert (run["outcome"], said in run["error"]) == ("failed", True)


def test_a_death_fails_a_command_that_goes_on(env):
    assert outcome(env, DEATHS["worker"][0] + FOR_EVER) == "failed"


@pytest.mark.parametrize("source", HARMLESS.values(), ids=HARMLESS)
def test_what_only_looks_like_a_death_is_none(env, source):
    assert outcome(env, source) == "finished"


@pytest.mark.parametrize(
    "source",
    [
        "import absent",
        "import sys\nsys.excepthook = lambda *_: None\nimport absent",
        "import sys\ntry:\n    import absent\nexcept ImportError:\n    sys.exit(1)",
    ],
)
@pytest.mark.parametrize("line", ["python train.py 2>&1 | tee log", "python train.py >/dev/null 2>&1 &"])
def test_a_launcher_cannot_swallow_a_failure(env, source, line):
    assert "No module named 'absent'" in trial(env, source, command=line, status=1)["run"]["error"]


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ("exit('no config')", "python train.py"),
        ("import os\nos._exit(1)", "python train.py"),
        ("", "python absent.py"),
        ("", "pythn train.py"),
    ],
)
def test_a_pipe_cannot_hide_an_end_without_a_traceback(env, source, start):
    assert outcome(env, source, command=f"{start} | cat") == "failed"


@pytest.mark.parametrize(
    "hang",
    [
        "queue.Queue().get()",
        "while True: pass",
        "while True: print('waiting for the server'); time.sleep(0.2)",
        "ctypes.PyDLL(None).sleep(600)",  # it holds the interpreter's lock
    ],
)
def test_a_hang_is_a_stall_with_its_place(env, hang):
    document = trial(env, f"import ctypes, queue, time\ntime.sleep(0.4)\n{hang}", SHORT, status=1)
    assert document["run"]["outcome"] == "stalled"
    assert "train.py, line 3" in problems(document)["program-stalled"]["cause"]


def test_a_worker_s_hang_is_laid_at_its_package_and_cured(env, index):
    publish(index, "sim", "1.0", "def step(): pass\n", day="2020-01-01")
    publish(index, "sim", "2.0", "import time\ndef step(): time.sleep(600)\n", day="2021-01-01")
    write("train.py", "import sim\n" + WORKER.format("sim.step()") + "worker.join()\n")
    document = with_run("fix", env.install("sim"), SHORT)
    assert (document["findings"][0]["title"], moved(document)) == ("the program hangs in sim", {"sim": "1.0"})


def test_work_that_cannot_be_counted_is_running_and_says_so(env):
    write("train.py", "total = 0\nwhile True:\n    total += 1\n")
    done = rldoctor("check", "--static", "--python", env.python, "--run", "python train.py", SHORT)
    assert (done.returncode, "no steps or updates could be counted" in " ".join(done.stdout.split())) == (0, True)


def test_a_slow_import_gets_more_time(env):
    write("heavy.py", "import time\ntime.sleep(5)\n")
    assert "absent" in trial(env, "import heavy\nimport absent\n", SHORT, status=1)["run"]["error"]


def test_a_question_is_called_that_and_may_be_answered(env):
    assert list(problems(trial(env, "input('Overwrite?')", status=1))) == ["program-needs-input"]
    assert outcome(env, "assert input('Overwrite?') == 'y'", command="echo y | python train.py") == "finished"


def test_another_environment_s_run_proves_nothing(env, tmp_path):
    other = Environment(tmp_path / "other")
    document = trial(env, "", command=f"{other.python} train.py", status=1)
    assert (document["run"]["outcome"], list(problems(document))) == ("unproven", ["command-in-other-environment"])


def test_the_line_means_what_it_means_in_a_shell(env, tmp_path):
    source = "import os, sys\nassert sys.argv[1:] == [os.path.expanduser('~/runs'), '7', '$SEED', 'train.py'], sys.argv"
    line = """python train.py ~/runs "$SEED" '$SEED' t*.py > log"""
    assert outcome(env, source, command=line, env={"SEED": "7"}) == "finished"
    assert not (tmp_path / "log").exists()


def test_a_conda_environment_is_activated_as_conda_would(env):
    write(env.folder / "conda-meta/state", json.dumps({"env_vars": {"MUJOCO_GL": "egl"}}))
    write(env.folder / "etc/conda/activate.d/paths.sh", 'export DATA="$CONDA_PREFIX/data" SEED=1 PYTHONPATH=.')
    source = """
        import os, sys
        assert [os.environ[name] for name in ("MUJOCO_GL", "DATA", "SEED")] == ["egl", sys.prefix + "/data", "2"]
    """
    assert outcome(env, source, command="SEED=2 python train.py") == "finished"


def test_the_observer_hides_no_file_of_the_user_s(env):
    write("custom/sitecustomize.py", "import builtins\nbuiltins.customised = True\n")
    write("code/random.py", "mine = True\n")
    write("code/threading.py", "mine = True\n")
    write("code/main.py", "import random, threading\nassert customised and random.mine and threading.mine\n")
    assert outcome(env, "", command="PYTHONPATH=custom python code/main.py") == "finished"


@pytest.mark.parametrize("minor", ["3.6", "3.8", "3.13"])
def test_the_observer_runs_on_old_and_new_pythons(way, minor, tmp_path):
    pythons = sorted(Path.home().glob(f".pyenv/versions/{minor}.*/bin/python"))
    if not pythons:
        pytest.skip(f"pyenv has no Python {minor}")
    write("gym/__init__.py", "from gym.core import Env")
    write("gym/core.py", "class Env: pass")
    source = """
        import gym, pathlib, shutil, sys, threading
        class Game(gym.Env):
            def step(self, action): return 0, 0, False, {}
        for _ in range(5): Game().step(0)
        folder = pathlib.Path(sys.prefix, "made")
        folder.mkdir()
        (folder / "file").write_text("text")
        shutil.rmtree(str(folder))
        threading.Thread(target=lambda: 1 / 0).start()
    """
    run = trial(pythons[-1], source)["run"]
    assert (run["steps"], run["error"]) == (5, "ZeroDivisionError: division by zero")


def test_a_known_fault_in_a_package_that_was_imported_is_not_latent(env, index):
    env.install(publish(index, "cython", "3.0.0"), publish(index, "mujoco-py", "2.1.2.14"))
    assert "incompatible-versions" in problems(trial(env, "import mujoco_py", status=1))
    assert problems(trial(env, "import cython", status=0)) == {}


@pytest.mark.parametrize("format", ["text", "json", "markdown", "html", "junit", "sarif", "github"])
def test_no_secret_reaches_a_report(env, format):
    source = """
        import os, sys
        def login(key): raise ValueError("refused %s and %s" % (sys.argv[2], os.environ["HF_TOKEN"]))
        login(key="S3cretInTheSource0123")
    """
    write("train.py", source)
    line = "WANDB_API_KEY=S3cretAAAA python train.py --api-key S3cretBBBB --db https://me:S3cretCCCC@db.example"
    flags = ("--static", "--verbose", "--debug", "--python", env.python, f"--format={format}")
    done = rldoctor("check", *flags, "--run", line, env={"HF_TOKEN": "S3cretDDDD"})
    assert "refused" in done.stdout
    assert "S3cret" not in done.stdout + done.stderr


COUNTED = {
    "wrapped": """
        import gymnasium
        env = gymnasium.wrappers.MaxAndSkipObservation(gymnasium.make("CartPole-v1"), skip=2)
        for _ in range(60):
            env.reset()
            env.step(0)
    """,
    "workers": """
        import gymnasium
        if __name__ == "__main__":
            class Own(gymnasium.Wrapper):
                def step(self, action): return self.env.step(action)
            envs = gymnasium.vector.AsyncVectorEnv([lambda: Own(gymnasium.make("CartPole-v1"))] * 2, context="spawn")
            envs.reset()
            for _ in range(30): envs.step([0, 1])
            envs.close()
    """,
}
UPDATES = {
    "torch": """
        import torch
        weight = torch.ones(1, requires_grad=True)
        optimizer = torch.optim.AdamW([weight])
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        for _ in range(7):
            weight.square().backward(), weight.square().backward()
            optimizer.step(), schedule.step()
    """,
    "jax": """
        import functools, jax, pickle
        act = jax.jit(lambda weight: weight * 2)
        @functools.partial(jax.jit, static_argnames="rate")
        def update(weight, rate): return weight - rate * jax.grad(lambda w: act(w) ** 2)(weight)
        update.lower(1.0, rate=0.1).compile()
        for _ in range(7): act(update(1.0, rate=0.1) + jax.numpy.ones(3))
    """,
    "tensorflow": """
        import numpy, tensorflow as tf
        model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
        model.compile("adam", "mse")
        model.fit(numpy.ones((7, 2)), numpy.ones(7), batch_size=1, verbose=0)
        model.predict(numpy.ones((7, 2)), verbose=0)
    """,
}


@pytest.mark.parametrize("source", COUNTED.values(), ids=COUNTED)
def test_each_of_the_agent_s_steps_counts_once(source):
    assert trial(sys.executable, source, status=0)["run"]["steps"] == 60


@pytest.mark.parametrize("source", UPDATES.values(), ids=UPDATES)
def test_updates_are_counted_with_their_device(source):
    run = trial(sys.executable, source, status=0)["run"]
    assert (run["updates"], run["device"]) == (7, "cpu")


def test_a_run_whose_steps_rise_is_training():
    source = "import gymnasium\nenv = gymnasium.make('Pendulum-v1')\nenv.reset()\nwhile True: env.step([0.0])\n"
    run = trial(sys.executable, source, SHORT, status=0)["run"]
    assert (run["outcome"], run["steps"] > 100) == ("training", True)
