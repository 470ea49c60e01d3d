"""What DQN on Pong costs the host, on the null CUDA device: python benchmarks/host_cost.py [COMMIT]

These are no card's speeds. The trainer is measured beside Stable-Baselines3, and beside its own code at COMMIT.
It builds an environment of 5 GB.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ROOT, conclude
from support import nullcuda
from support.environments import Environment

ROUNDS = 5
SMALL_CARD = {"NULLCUDA_MEMORY_MIB": "8192"}
commit = sys.argv[1] if sys.argv[1:] else "7688d31"

with tempfile.TemporaryDirectory() as folder:
    env = Environment(Path(folder, "env"))
    env.link(nullcuda.TORCH, *nullcuda.ATARI, "stable-baselines3", "opencv-python-headless")
    device = {**os.environ, **nullcuda.build(env.python, Path(folder, "device")), **nullcuda.COUNTING_ONLY}
    archive = subprocess.check_output(["git", "archive", commit, "trainer"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    entrants = {
        "rldoctor": ("rldoctor", ROOT, {}),
        f"rldoctor at {commit}": ("rldoctor", folder, {}),
        "rldoctor, 8 GB card": ("rldoctor", ROOT, SMALL_CARD),
        f"rldoctor at {commit}, 8 GB card": ("rldoctor", folder, SMALL_CARD),
        "Stable-Baselines3": ("sb3", ROOT, {}),
    }
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in entrants}
    for _ in range(ROUNDS):  # in turn, so that a drift in the machine's speed touches all alike
        for name, (trainer, tree, card) in entrants.items():
            command = [env.python, ROOT / "benchmarks/peers/time_host.py", trainer, tree]
            output = subprocess.check_output(command, env={**device, **card, "OPENBLAS_NUM_THREADS": "1"}, text=True)
            runs[name].append(json.loads(output.splitlines()[-1]))

medians = {}
print(f"{'':34}{'us outside':>12}{'us not overlapped':>19}{'kB a step':>11}{'kernels an update':>19}")
for name, figures in runs.items():
    medians[name] = row = {key: statistics.median(run[key] for run in figures) for key in figures[0]}
    print(f"{name:34}{row['outside']:12.1f}{row['not_overlapped']:19.1f}{row['kilobytes']:11.1f}{row['kernels']:19.1f}")
now = medians["rldoctor"]
ratio = now["not_overlapped"] / medians[f"rldoctor at {commit}"]["not_overlapped"]
conclude(
    (f"{now['kilobytes']:.1f} kB are uploaded a step", now["kilobytes"] <= 10),
    (f"{now['kernels']:.1f} kernels are launched an update", now["kernels"] <= 70),
    (f"the cost that does not overlap the emulator is {ratio:.2f} of that at {commit}", ratio <= 0.5),
)
