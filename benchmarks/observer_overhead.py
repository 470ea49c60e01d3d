"""What the observer costs a watched run: python benchmarks/observer_overhead.py PYTHON

That Python needs stable-baselines3. Each program times its own loop, so starting up is left out.
"""

import statistics
import subprocess
import sys

from measure import RLDOCTOR, conclude

ROUNDS = 7
PPO = """
import hashlib, time, torch
from stable_baselines3 import PPO
torch.set_num_threads(1)
model = PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
began = time.perf_counter()
model.learn(4096)
print(time.perf_counter() - began, hashlib.sha1(model.policy.parameters_to_vector().tobytes()).hexdigest())
"""
BARE_LOOP = """
import time, gymnasium
env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
began = time.perf_counter()
for step in range(150_000):
    seen, _, over, cut, _ = env.step(step % 2)
    if over or cut:
        env.reset()
print(time.perf_counter() - began, seen.tobytes().hex())
"""


def compare(source: str) -> tuple[list[float], bool]:
    """Give each round's watched time over its plain time, and whether every run had the same result."""
    ratios, results = [], set()
    for round_number in range(ROUNDS):
        seconds = {}
        for is_watched in (False, True) if round_number % 2 else (True, False):
            command = [*([*RLDOCTOR, "watch", "--"] if is_watched else []), sys.argv[1], "-c", source]
            spent, result = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-2:]
            seconds[is_watched] = float(spent)
            results.add(result)
        ratios.append(seconds[True] / seconds[False])
    return ratios, len(results) == 1


def described(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.3f} times as long ({min(ratios):.2f} to {max(ratios):.2f})"


of_ppo, same_weights = compare(PPO)
of_loop, same_state = compare(BARE_LOOP)
conclude(
    (f"Stable-Baselines3's PPO takes {described(of_ppo)}", statistics.median(of_ppo) <= 1.03),
    ("it ends with the same weights", same_weights),
    (f"a bare CartPole loop takes {described(of_loop)}, and ends in the same state", same_state),
)
