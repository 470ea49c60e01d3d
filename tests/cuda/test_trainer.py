import os
import subprocess

import pytest
from support import linux_only, nullcuda

from rldoctor.trainer.settings import PRESETS

pytestmark = [linux_only, pytest.mark.nullcuda]
CASES = [
    *({"name": name} for name in PRESETS),
    *({"name": name, "precision": "bf16"} for name in ("dqn", "iqn", "sac")),
    *({"name": "dqn", "layout": layout} for layout in ("channels-last", "channels-first")),
    {"name": "dqn", "optimizer": "rmsprop", "loss_type": "huber"},
    {"name": "rainbow", "replay_on": "host"},
    {"name": "iqn", "idle": True},
]


@pytest.mark.parametrize("mode", [{}, nullcuda.WITH_VALUES, {"NULLCUDA_KERNEL_US": "200"}], ids=str)
def test_the_device_accepts_what_a_card_accepts_and_refuses_the_rest(cuda_torch, null_device, mode):
    command = [cuda_torch.python, nullcuda.HERE / "controls.py"]
    done = subprocess.run(command, env={**os.environ, **null_device, **mode}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("ok  ") >= 15


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case.values())))
def test_a_run_through_graphs_is_the_run_on_the_cpu_bit_for_bit(on_device, case):
    assert on_device("same_as_cpu.py", case) == []


def test_a_failed_capture_names_its_real_error_and_costs_only_its_own_graph(on_device):
    result = on_device("failed_capture.py")
    (notice,) = result["notices"]
    assert "not permitted when stream is capturing" in notice
    assert result["graphs"] == {"update": 0, "acting": 1}
    assert result["updates"] == 2
    assert result["freed_at_once"]


def test_steady_training_asks_little_of_the_host(on_device):
    figures = on_device("steady_counts.py", mode=nullcuda.COUNTING_ONLY)
    assert (figures["replay_on"], figures["pageable_copies"]) == ("device", 0)
    assert figures["bytes_a_step"] <= 10_000
    assert figures["kernels_an_update"] <= 70


@pytest.mark.parametrize(("mebibytes", "place"), [(8192, "host"), (10240, "device")])
def test_the_replay_stays_on_any_card_with_room_and_else_no_frame_is_sent_twice(on_device, mebibytes, place):
    figures = on_device("steady_counts.py", mode={**nullcuda.COUNTING_ONLY, "NULLCUDA_MEMORY_MIB": str(mebibytes)})
    assert (figures["replay_on"], figures["pageable_copies"]) == (place, 0)
    assert figures["bytes_a_step"] < 7056 * (8 * 5 + 4) * 1.01  # five frames for each of eight samples; four to act
