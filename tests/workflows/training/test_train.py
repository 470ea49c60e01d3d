import csv
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from safetensors.numpy import load_file
from support import RLDOCTOR, ROOT, eventually, linux_only, problems, report, rldoctor
from support.ray_cluster import LOOPBACK, ray_cluster

from rldoctor.workflows.training.long_runs import video_path

CARTPOLE = ("--env", "CartPole-v1", "--backend", "jax", "--set", "hidden_units=16", "--set", "min_replay_history=50")


def train(folder, steps, *flags, **options):
    return report("train", "--output", folder, "--steps", steps, *flags, **options)


@pytest.mark.parametrize("agent", ["rainbow", pytest.param("dqn", marks=pytest.mark.slow)])
def test_a_resumed_run_is_the_unbroken_run(agent):
    flags = ("--agent", agent, "--backend", "torch", "--save-replay", "--seed", 3)
    threads = {"OMP_NUM_THREADS": "2"}  # so that the update is spread over threads
    for setting in (
        "min_replay_history=40",
        "replay_capacity=120",
        "batch_size=4",
        "target_update_period=20",
        "max_steps_per_episode=30",
        "epsilon_decay_period=50",
    ):
        flags += ("--set", setting)
    whole, _ = train("whole", 200, *flags, env=threads), train("broken", 96, *flags, env=threads)
    resumed = train("broken", 200, "--save-replay", status=0, env=threads)
    assert (whole["resumed_from"], resumed["resumed_from"], resumed["steps"]) == (None, 96, 200)
    first, second = (json.loads(Path(run["checkpoint"], "checkpoint.json").read_text()) for run in (whole, resumed))
    assert first == second  # which holds a checksum of every array


def test_a_run_trained_with_jax_plays_with_torch_and_leaves_metrics_and_a_video(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train("run", 400, *CARTPOLE, "--set", "evaluation_period=200", status=0, env={"COLAB_RELEASE_TAG": "1"})
    assert "output-not-kept" in problems(run)
    assert load_file(Path(run["checkpoint"], "learner.safetensors"))["count"] == run["updates"]
    rows = [row for row in csv.DictReader((tmp_path / "run/metrics.csv").open()) if row["name"] == "eval/return"]
    shown = EventAccumulator("run").Reload().Scalars("eval/return")
    assert [(e.step, round(e.value, 3)) for e in shown] == [(int(r["step"]), round(float(r["value"]), 3)) for r in rows]
    assert len(rows) == 2
    on_torch = report("play", "run", "--episodes", 2, "--backend", "torch", status=0)
    assert on_torch["returns"] == report("play", "run", "--episodes", 2, "--no-render", status=0)["returns"]
    assert Path(on_torch["video"]).read_bytes()[4:8] == b"ftyp"
    assert video_path(tmp_path / "run", None) == tmp_path / "run/play.mp4"  # it is ours, so the next one replaces it
    assert len(report("play", "run", status=0, env={"DISPLAY": ":none", "SDL_VIDEODRIVER": "dummy"})["returns"]) == 1


def test_the_speed_leaves_out_the_filling_of_the_replay():
    flags = ("--env", "simulators:SlowsDown", "--backend", "torch", "--set", "min_replay_history=2000")
    assert 0 < train("run", 2010, *flags, status=0)["steps_per_second"] <= 20


def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used():
    train("run", 60, *CARTPOLE)
    newest = Path(train("run", 120)["checkpoint"], "learner.safetensors")
    newest.write_bytes(newest.read_bytes()[:-1] + b"\x55")
    resumed = train("run", 130, status=0)
    assert resumed["resumed_from"] == 60
    assert any(newest.parent.name in f["cause"] for f in resumed["findings"])
    done = rldoctor("train", "--output", "run", "--agent", "c51")
    assert (done.returncode, "agent dqn" in done.stderr) == (2, True)


@linux_only
def test_a_kill_during_a_checkpoint_leaves_the_last_good_one(tmp_path):
    train("run", 60, *CARTPOLE)
    # A drive so slow that the write never ends.
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow/sitecustomize.py").write_text("import os, time\nos.fsync = lambda _: time.sleep(600)\n")
    with subprocess.Popen(
        [*RLDOCTOR, "train", "--output", "run", "--steps", "120"],
        env={**os.environ, "PYTHONPATH": str(tmp_path / "slow")},
    ) as process:
        eventually((tmp_path / "run/.partial/learner.safetensors").exists)
        for each in [*psutil.Process(process.pid).children(), process]:
            each.kill()
    resumed = train("run", 120, status=0)
    assert (resumed["resumed_from"], resumed["steps"]) == (60, 120)


def assert_sigterm_saves_first(folder, *flags):
    command = [*RLDOCTOR, "train", "--output=run", *CARTPOLE, "--checkpoint-every=1s", "--format=json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, **LOOPBACK}) as process:
        eventually(lambda: list(folder.glob("run/step-*")))
        process.send_signal(signal.SIGTERM)
        run = json.loads(process.communicate()[0])
    assert (process.returncode, run["stopped"], int(run["checkpoint"][-12:])) == (0, "interrupted", run["steps"])


@linux_only
def test_sigterm_saves_first(tmp_path):
    assert_sigterm_saves_first(tmp_path)


@linux_only
@pytest.mark.slow
def test_sigterm_saves_first_on_ray_too(tmp_path):
    with ray_cluster() as (address, _):
        assert_sigterm_saves_first(tmp_path, "--envs=2", "--ray", address)


def test_the_time_limit_saves_and_is_no_error():
    run = train("run", "35M", *CARTPOLE, "--time-limit", "8s", status=0)
    assert run["stopped"] == "time-limit"
    assert Path(run["checkpoint"]).is_dir()


@pytest.mark.parametrize(
    ("simulator", "id", "saved"),
    [
        ("Raises", "environment-failed", 299),
        ("Quits", "environment-failed", 299),
        ("InfiniteLater", "loss-not-finite", 299),
        ("OwnsAPort", "run-failed", 400),
        ("Blinds", "loss-not-finite", None),
        pytest.param("FailsToClose", "run-failed", 400, marks=pytest.mark.slow),
        pytest.param("Vanishes", "run-failed", None, marks=pytest.mark.slow),
    ],
)
def test_a_failure_is_reported_and_sound_weights_are_kept(simulator, id, saved):
    run = train("run", 400, *CARTPOLE, "--env", f"simulators:{simulator}", "--set", "evaluation_period=400", status=1)
    assert (run["stopped"], id in problems(run)) == ("failed", True)
    assert [int(path.name[-12:]) for path in Path("run").glob("step-*")] == ([saved] if saved else [])


@linux_only
def test_a_run_that_hangs_is_saved_before_it_is_stopped():
    run = train("run", 400, *CARTPOLE, "--env", "simulators:Hangs", "--timeout", "20s", status=1)
    assert ("run-hung" in problems(run), run["checkpoint"][-4:]) == (True, "0299")


def test_a_run_of_release_18d97b4_plays_and_resumes_from_whichever_folder_is_named(tmp_path):
    old = shutil.copytree(ROOT / "tests/workflows/training/released", tmp_path / "run") / "step-000000000060"
    (tmp_path / "run/.lock").touch()
    rows = (tmp_path / "run/metrics.csv").read_text().splitlines()
    (tmp_path / "run/play.mp4").write_text("the user's own")
    played = report("play", "run", "--episodes", 3, "--backend", "jax", status=0)
    assert played["returns"] == [8, 10, 10]  # as that release scored it
    assert (Path(played["video"]).name, (tmp_path / "run/play.mp4").read_text()) == ("play-2.mp4", "the user's own")

    first = train(old, 80, "--backend", "jax", "--save-replay", status=0)
    assert (first["agent"], first["resumed_from"], first["updates"], first["findings"]) == ("rainbow", 60, 15, [])
    second = train(old, 100, "--seed", 7, status=0)
    assert (second["resumed_from"], Path(second["checkpoint"]).parent) == (80, tmp_path / "run")
    assert any("--seed 7 is ignored" in f["cause"] for f in second["findings"])
    assert (tmp_path / "run/metrics.csv").read_text().splitlines()[: len(rows)] == rows


def test_a_video_that_is_named_is_refused_before_any_work_unless_it_is_ours(tmp_path):
    (tmp_path / "holiday.mp4").write_text("the user's own")
    done = rldoctor("play", ROOT / "tests/workflows/training/released", "--video", "holiday.mp4")
    assert (done.returncode, "did not write" in done.stderr) == (2, True)
    assert (tmp_path / "holiday.mp4").read_text() == "the user's own"


def test_workers_that_die_or_hang_are_replaced_and_their_episodes_dropped(tmp_path):
    run = train("run", 200, "--env", "simulators:Flaky", "--backend", "jax", "--envs", 2, "--timeout", "24s", status=0)
    assert run["steps"] == 200
    assert sum("replacing it" in f["cause"] for f in run["findings"]) == 2
    assert {
        row["value"] for row in csv.DictReader((tmp_path / "run/metrics.csv").open()) if row["name"] == "train/return"
    } == {"10"}


@linux_only
def test_a_run_on_ray_survives_the_loss_of_a_node(tmp_path):
    with ray_cluster({}) as (address, kill_node):
        command = [*RLDOCTOR, "train", "--output=run", "--env=simulators:Slow", "--backend=jax", "--envs=4"]
        command += ["--ray", address]
        with subprocess.Popen(
            [*command, "--steps", "240", "--checkpoint-every", "1s", "--format", "json"],
            stdout=subprocess.PIPE,
            env={**os.environ, **LOOPBACK},
        ) as process:
            eventually(lambda: list(tmp_path.glob("run/step-*")) or process.poll() is not None)
            kill_node()
            run = json.loads(process.communicate()[0])
    assert (run["steps"], run["stopped"]) == (240, "finished")
    assert any("its node" in f["cause"] for f in run["findings"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("agent", "env", "steps", "solved"),
    [("dqn", "CartPole-v1", (35_000, 60_000, 100_000), 475), ("sac", "Pendulum-v1", (20_000, 30_000), -200)],
)
def test_the_classic_tasks_are_solved(agent, env, steps, solved, seed):
    flags = ("--agent", agent, "--env", env, "--seed", seed, "--backend", "jax", "--set", "evaluation_episodes=20")
    runs = (train("run", total, *flags, "--save-replay", status=0) for total in steps)
    assert any(each["return"] >= solved for run in runs for each in run["evaluations"])
