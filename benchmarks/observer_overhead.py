"""What the observer costs a watched run: python benchmarks/observer_overhead.py PYTHON

That Python needs stable-baselines3. A shared machine's speed drifts by far more than the cost that is sought. So a
plain and a watched run take turns of 50 ms, by SIGSTOP and SIGCONT, and meet the same drift. Starting up is left out.
"""

import os
import select
import signal
import statistics
import subprocess
import sys
import time

from measure import RLDOCTOR, conclude

ROUNDS, TURN_SECONDS = 8, 0.05
WATCH = [*RLDOCTOR, "watch", "--"]
READY = "import os, sys; print(os.getpid(), flush=True); sys.stdin.readline()"
PPO = f"""
import hashlib, torch
from stable_baselines3 import PPO
torch.set_num_threads(1)
model = PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
{READY}
model.learn(8192)
print(hashlib.sha1(model.policy.parameters_to_vector().tobytes()).hexdigest(), flush=True)
"""
BARE_LOOP = f"""
import gymnasium
env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
{READY}
for step in range(150_000):
    seen, _, over, cut, _ = env.step(step % 2)
    if over or cut:
        env.reset()
print(seen.tobytes().hex(), flush=True)
"""


class Runner:
    """A program that runs only during its turns."""

    def __init__(self, prefix: list[str], source: str) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([*prefix, sys.argv[1], "-c", source], bufsize=0, **pipes)
        self.seconds, self.result = 0.0, b""
        self._pid = int(self.process.stdout.readline())
        os.kill(self._pid, signal.SIGSTOP)
        self.process.stdin.write(b"go\n")

    def take_turn(self) -> None:
        began = time.perf_counter()
        os.kill(self._pid, signal.SIGCONT)
        has_ended, _, _ = select.select([self.process.stdout], [], [], TURN_SECONDS)
        self.seconds += time.perf_counter() - began
        if has_ended:
            self.result = self.process.stdout.readline()
        os.kill(self._pid, signal.SIGSTOP)  # its way out must not slow the other

    def finish(self) -> None:
        os.kill(self._pid, signal.SIGCONT)
        self.process.communicate()


def compare(prefix: list[str], source: str) -> tuple[list[float], bool]:
    """Give each round's time with the prefix over its time without, and whether every run had the same result."""
    ratios, results = [], set()
    for round_number in range(ROUNDS):
        if round_number % 2:  # which of the two starts first makes a difference of its own
            plain, other = Runner([], source), Runner(prefix, source)
        else:
            other, plain = Runner(prefix, source), Runner([], source)
        while not (plain.result and other.result):
            for runner in (plain, other):
                if not runner.result:
                    runner.take_turn()
        for runner in (plain, other):
            runner.finish()
            results.add(runner.result)
        ratios.append(other.seconds / plain.seconds)
    return ratios, len(results) == 1


def described(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.3f} times as long ({min(ratios):.3f} to {max(ratios):.3f})"


print(f"as a check of the method, a second plain PPO takes {described(compare([], PPO)[0])}")
of_ppo, same_weights = compare(WATCH, PPO)
of_loop, same_state = compare(WATCH, BARE_LOOP)
conclude(
    (f"Stable-Baselines3's PPO takes {described(of_ppo)}", statistics.median(of_ppo) <= 1.03),
    ("it ends with the same weights", same_weights),
    (f"a bare CartPole loop takes {described(of_loop)}, and ends in the same state", same_state),
)
