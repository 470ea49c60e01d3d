"""rldoctor's commands, on a real CUDA build of torch, the null device and the simulated driver's NVML."""

import json
import os
import subprocess

import psutil
import pytest
from support import RLDOCTOR, driver, eventually, linux_only, nullcuda, problems, report, rldoctor
from support.drift import moved, publish, with_run
from support.driver.load import Client, Moment, put
from support.environments import Environment
from support.trials import trial, write

from rldoctor.installers.uv import run_uv

pytestmark = [linux_only, pytest.mark.nullcuda]
SHORT = ("--backend=torch", "--device=cuda", "--env=CartPole-v1", "--set=hidden_units=16", "--set=batch_size=8")


@pytest.fixture
def card(null_device, tmp_path):
    """The null device with right values, and an NVML that shows it idle."""
    nvml = driver.build(tmp_path / "driver", version="580.65.06", cuda="13.0", gpu=nullcuda.NAME, sm="9.0")
    libraries = f"{null_device['LD_LIBRARY_PATH']}:{nvml}"
    return {**null_device, **nullcuda.WITH_VALUES, "LD_LIBRARY_PATH": libraries, "SIM_LOAD": str(tmp_path / "load")}


@pytest.fixture
def faulty_card(card):
    return {**card, "NULLCUDA_VALUES": "0", "NULLCUDA_LAZY": "0", "NULLCUDA_ZEROS": "1"}


def ids(document):
    return {finding["id"] for finding in document["findings"]}


def test_a_fault_is_named_and_repaired_and_the_bench_then_learns_through_graphs(card, null_device, tmp_path):
    env = Environment(tmp_path / "env").link(nullcuda.TORCH, *nullcuda.ATARI)
    run_uv(["pip", "uninstall", f"--python={env.python}", "nvidia-cudnn-cu13"])
    target = ("--python", env.python)
    assert "cudnn" in str(problems(report("check", *target, "--require-gpu", env=card, status=1)))
    assert report("fix", *target, "--apply", "--yes", env=card, status=0)["applied"]
    assert problems(report("check", *target, "--require-gpu", env=card, status=0)) == {}

    without_nvml = {**null_device, **nullcuda.WITH_VALUES, "NULLCUDA_COUNTS": str(tmp_path / "counts")}
    (run,) = report("bench", *target, "--agent=dqn", "--device=cuda", env=without_nvml, status=0)["runs"]
    assert (run["verdict"], run["device_name"], run["replay_on"]) == ("gpu-unconfirmed", nullcuda.NAME, "device")
    assert (run["numbers"]["passed"], run["learning"]["passed"], run["accelerated"]) == (True, True, True)
    counts = json.loads((tmp_path / "counts").read_text().splitlines()[0])
    assert counts["graph_launches"] >= run["learning"]["updates"] / 2


def test_a_card_that_nvml_shows_idle_fails_and_gets_no_advice_on_speed(cuda_torch, card):
    document = report("bench", "--python", cuda_torch.python, *SHORT, "--steps=1500", "--prove", env=card, status=1)
    assert (document["verdict"], ids(document)) == ("failed", {"gpu-idle"})


def test_the_gpu_is_proved_only_when_nvml_shows_our_load(cuda_torch, card, tmp_path):
    command = [*RLDOCTOR, "bench", "--python", cuda_torch.python, *SHORT, "--steps=1500", "--format=json"]
    with subprocess.Popen(command, env={**os.environ, **card}, stdout=subprocess.PIPE) as bench:

        def trainers():
            return [child for child in psutil.Process(bench.pid).children() if "launch.py" in _command_of(child)]

        put(tmp_path / "load", Moment(80, (Client(eventually(trainers)[0].pid, 80),)))
        assert json.load(bench.stdout)["verdict"] == "gpu-proved"


def _command_of(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def test_bench_keeps_the_replay_where_train_would(cuda_torch, null_device):
    small_card = {**null_device, **nullcuda.WITH_VALUES, "NULLCUDA_MEMORY_MIB": "8192"}
    options = ("--python", cuda_torch.python, "--device=cuda", "--steps=64", "--set=batch_size=2")
    benched = report("bench", *options, env=small_card, status=0)
    trained = report("train", *options, "--output=run", env=small_card, status=0)
    assert benched["runs"][0]["replay_on"] == trained["replay_on"] == "host"
    for document in (benched, trained):
        assert "7.1 GB stay in main memory" in str(document["findings"])


def test_a_run_names_its_device_resumes_and_plays_anywhere(cuda_torch, card):
    train = ("train", "--python", cuda_torch.python, *SHORT, "--output=run", "--save-replay")
    assert nullcuda.NAME in rldoctor(*train, "--steps=600", env=card).stdout
    resumed = report(*train, "--steps=700", env=card, status=0)
    assert (resumed["resumed_from"], resumed["updates"], resumed["replay_on"]) == (600, 50, "device")
    play = ("play", "run", "--no-render", "--episodes=2")
    on_the_card = report(*play, "--python", cuda_torch.python, "--device=cuda", env=card, status=0)
    assert on_the_card["returns"] == report(*play, "--device=cpu", status=0)["returns"]


def test_check_says_that_the_gpu_s_numbers_are_wrong(cuda_torch, faulty_card):
    found = problems(report("check", "--python", cuda_torch.python, env=faulty_card, status=1))
    assert list(found) == ["numbers-wrong"]
    assert f"the GPU ({nullcuda.NAME})" in found["numbers-wrong"]["title"]


def test_train_does_not_start_on_a_gpu_whose_numbers_are_wrong(cuda_torch, faulty_card):
    train = ("train", "--python", cuda_torch.python, *SHORT, "--output=run", "--steps=600")
    document = report(*train, env=faulty_card, status=1)
    assert (list(problems(document)), document["steps"], document["checkpoint"]) == (["numbers-wrong"], 0, None)


LEARNS_ON = """
    import torch, sim
    weight = torch.ones(1, device=sim.DEVICE, requires_grad=True)
    weight.square().backward()
    torch.optim.SGD([weight]).step()
    sim.step()
"""


def test_a_trial_sees_the_device_and_reports_the_cpu_beside_a_gpu(cuda_torch, card):
    write("sim.py", "import os\nDEVICE = os.environ['DEVICE']\nstep = int")
    on_the_card = trial(cuda_torch, LEARNS_ON, "--require-gpu", env={**card, "DEVICE": "cuda"}, status=0)
    assert on_the_card["run"]["device"] == "cuda:0"
    on_the_cpu = {**card, "DEVICE": "cpu"}
    assert "program-on-cpu" in ids(trial(cuda_torch, LEARNS_ON, env=on_the_cpu, status=0))
    assert list(problems(trial(cuda_torch, LEARNS_ON, "--require-gpu", env=on_the_cpu, status=1))) == ["program-on-cpu"]


def test_a_release_that_moves_the_work_to_the_cpu_is_no_cure(card, tmp_path, request):
    env = Environment(tmp_path / "env").link(nullcuda.TORCH, *nullcuda.ATARI)
    index = request.getfixturevalue("index")  # it takes the place of the real one
    publish(index, "sim", "1.0", "DEVICE = 'cuda'\nstep = int", day="2020-01-01")
    publish(index, "sim", "2.0", "DEVICE = 'cpu'\nstep = int", day="2021-01-01")
    publish(index, "sim", "3.0", "DEVICE = 'cuda'", day="2022-01-01")
    write("train.py", LEARNS_ON)
    assert moved(with_run("fix", env.install("sim"), "--static", env=card)) == {"sim": "1.0"}


TRAINS_ON = """
    import os, time, gymnasium, torch
    device, width = os.environ["DEVICE"], int(os.environ["WIDTH"])
    world, network = gymnasium.make("CartPole-v1"), torch.nn.Linear(width, width, device=device)
    optimizer, batch = torch.optim.SGD(network.parameters(), 0.0), torch.ones(64, width, device=device)
    world.reset()
    began = time.monotonic()
    while time.monotonic() - began < 3:
        if world.step(0)[2]:
            world.reset()
        network(batch).sum().backward()
        optimizer.step()
"""


@pytest.mark.parametrize(
    ("device", "width", "causes"),
    [("cpu", 1024, {"slow-model-on-cpu"}), ("cuda", 16, {"slow-small-network"}), ("cuda", 1024, set())],
)
def test_watch_says_where_the_network_belongs(cuda_torch, card, device, width, causes):
    write("train.py", TRAINS_ON)
    variables = {**card, "DEVICE": device, "WIDTH": str(width), "OMP_NUM_THREADS": "1"}
    done = rldoctor("watch", "--format=json", "--", cuda_torch.python, "train.py", env=variables)
    assert {id for id in ids(json.loads(done.stdout)) if id.startswith("slow-")} == causes


def test_watch_names_the_line_that_waits_for_the_gpu(cuda_torch, card):
    waits = TRAINS_ON + "        total = sum(batch[0, 0].item() for _ in range(2000))\n"
    write("train.py", waits)
    variables = {**card, "DEVICE": "cuda", "WIDTH": "512"}
    done = rldoctor("watch", "--format=json", "--", cuda_torch.python, "train.py", env=variables)
    (wait,) = (each for each in json.loads(done.stdout)["findings"] if each["id"] == "slow-gpu-wait")
    assert "train.py, line 12" in wait["cause"]
