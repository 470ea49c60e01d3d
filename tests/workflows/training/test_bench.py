import glob
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from support import RLDOCTOR, contents, eventually, linux_only, problems, report, rldoctor
from support.environments import Environment

from rldoctor.trainer.job import BACKENDS


def bench(*flags, **options):
    return report("bench", "--backend", "jax", *flags, **options)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_proof_passes_on_pong(backend):
    document = report(
        "bench", "--agent", "dqn", "--backend", backend, "--device", "cpu", "--steps", 200, "--prove", status=0
    )
    (run,) = document["runs"]
    assert (document["verdict"], run["env"], run["steps"], run["updates"]) == ("cpu-only", "ALE/Pong-v5", 200, 50)
    assert run["numbers"]["passed"]
    assert run["learning"]["passed"]
    assert run["steps_per_second"] == pytest.approx(200 / run["seconds"])
    assert sum(run["split"].values()) == pytest.approx(1)


@pytest.mark.parametrize("flags", [("--device", "cuda"), ("--require-gpu",)])
def test_asking_for_a_gpu_that_is_not_there_fails_with_the_reason(flags):
    document = bench("--env", "CartPole-v1", "--steps", 8, *flags, status=1, env={"CUDA_VISIBLE_DEVICES": ""})
    assert document["verdict"] == "cpu-only"
    assert any("gpu" in id for id in problems(document))


def test_a_slow_simulator_is_named_with_the_time_to_the_goal():
    document = bench(
        "--env",
        "simulators:Slow",
        "--steps",
        12,
        "--goal-steps",
        "35M",
        "--set",
        "update_period=1",
        env={"COLAB_RELEASE_TAG": "1"},
    )
    findings, rate = {f["id"]: f for f in document["findings"]}, document["runs"][0]["steps_per_second"]
    assert rate <= 6
    assert f"{35e6 / rate / 3600:,.0f} hours" in findings["time-to-goal"]["title"]
    assert findings["bottleneck"]["title"].endswith("environment")
    assert "run-exceeds-session" in findings


@pytest.mark.parametrize(("asked", "ran"), [("bf16", "bf16"), ("tf32", "fp32")])
def test_the_precision_that_ran_is_reported(asked, ran):
    document = bench("--env", "CartPole-v1", "--steps", 8, "--device", "cpu", "--precision", asked, status=0)
    assert (document["runs"][0]["precision"], document["runs"][0]["numbers"]["passed"]) == (ran, True)
    assert any("has no tf32" in f["cause"] for f in document["findings"]) == (asked != ran)


def test_any_image_environment_can_be_used():
    assert bench("--env", "simulators:Pictures", "--steps", 8, status=0)["runs"][0]["pixels"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--env", "Nope-v0"), "Nope"),
        (("--env", "simulators:Words"), "Text"),
        (("--env", "Pendulum-v1"), "sac"),
        (("--env", "simulators:Absent"), "Absent"),
    ],
)
def test_an_environment_that_cannot_be_used_is_one_line(flags, said):
    done = rldoctor("bench", "--backend", "jax", *flags)
    assert (done.returncode, said in done.stderr.splitlines()[-1], "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize(
    ("flags", "id"),
    [
        (("--env", "simulators:Raises"), "environment-failed"),
        (("--env", "simulators:Quits"), "environment-failed"),
        (("--env", "simulators:Vanishes"), "run-failed"),
        (("--env", "simulators:NotANumber"), "loss-not-finite"),
        (("--set", "replay_capacity=1000000000"), "out-of-memory"),
    ],
)
def test_a_run_that_goes_wrong_says_how(flags, id):
    document = bench(*flags, "--steps", 2000, status=1)
    assert (document["verdict"], id in problems(document)) == ("failed", True)


def test_a_hung_environment_is_stopped_and_the_figures_so_far_are_kept(tmp_path):
    (tmp_path / "lags.py").write_text(
        "import simulators\nclass Env(simulators.Slow, simulators.Hangs):\n    def misbehave(self):\n        "
        "super().misbehave()\n        simulators.Hangs.misbehave(self)\n"
    )
    document = bench("--env", "lags:Env", "--steps", 2000, "--timeout", "20s", status=1, env={"STEPS_A_SECOND": "100"})
    assert "run-hung" in problems(document)
    assert document["runs"][0]["steps"] > 0
    assert not psutil.pid_exists(int((tmp_path / "hung.pid").read_text()))


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_ctrl_c_leaves_no_child_running(tmp_path):
    command = [*RLDOCTOR, "bench", "--backend", "jax", "--env", "simulators:Hangs", "--envs", "1", "--steps", "2000"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        eventually((tmp_path / "hung.pid").exists)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert len(children) >= 2
    eventually(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children), 10)


def test_what_the_target_lacks_goes_to_our_cache_with_no_second_numpy(tmp_path):
    target = Environment(tmp_path / "bare").install("jax", deps=True)
    before = contents(target.folder)
    assert bench("--python", target.folder, "--steps", 8, status=0)["runs"][0]["steps"] == 8
    (helpers,) = Path(os.environ["XDG_CACHE_HOME"]).glob("rldoctor/helpers/*/ale_py")
    assert contents(target.folder) == before
    assert not (helpers.parent / "numpy").exists()


def test_a_failed_bench_names_the_cause(env, index):
    env.install(
        index.add("jax", "0.6.2", {"jax/__init__.py": "import jaxlib"}, ["jaxlib"]),
        *(index.add(name, "2.0") for name in ("numpy", "gymnasium", "ale-py")),
    )
    first, *_, last = problems(bench("--python", env.folder, status=1)).values()
    assert (first["title"], last["id"]) == ("jaxlib is not installed", "run-failed")


@pytest.mark.slow
def test_tensorflow_1_on_python_3_6_gets_a_synthetic_proof(tmp_path):
    found = glob.glob(os.path.expanduser("~/.pyenv/versions/3.6.*/bin/python")) or pytest.skip(
        "pyenv has no Python 3.6"
    )
    target = Environment(tmp_path / "old", found[0]).install(
        "tensorflow==1.10.1", "protobuf==3.6.1", "grpcio==1.15.0", deps=True
    )
    (run,) = report("bench", "--python", target.folder, "--steps", 40, status=0)["runs"]
    assert (run["synthetic"], run["updates"], run["verdict"]) == (True, 10, "cpu-only")
