"""What one agent step of Pong costs the host on the null device. `host_cost.py` runs this there.

    python time_host.py rldoctor|sb3 SOURCE_TREE

Times are the main thread's processor time, less the null device's own copying, which a card does without the host.
"""

import io
import json
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nullcuda

ENVS, STEPS = 32, 9600


def clock() -> float:
    return time.thread_time() - nullcuda.count("copying_ns") / 1e9


class Meter:
    """It adds up the time in the emulator's own calls, and the time from sending actions until their results."""

    def __init__(self) -> None:
        self.in_emulator = self.while_it_runs = self._sent_at = 0.0

    def watch(self, owner: Any, name: str, *, sends: bool, receives: bool) -> None:
        method = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            began = clock()
            result = method(*arguments)
            ended = clock()
            self.in_emulator += ended - began
            if sends:
                self._sent_at = began
            if receives:
                self.while_it_runs += ended - self._sent_at
            return result

        setattr(owner, name, timed)


def rldoctor(tree: str, meter: Meter) -> Callable[[], int]:
    sys.path.insert(0, tree)
    from trainer import assembly, bench
    from trainer.envs.pools import open_pool
    from trainer.events import Reporter
    from trainer.job import Job

    reporter = Reporter(io.StringIO())
    settings = {**bench.STEADY, "replay_capacity": 1_000_000}
    job = Job("bench", "torch", env="ALE/Pong-v5", device="cuda", settings=settings)
    backend = assembly.announce_backend(job, reporter)
    backend.layouts = backend.layouts[:1]  # timing them means nothing here
    pool = open_pool(job, assembly.recipe_for(job.env, {}), ENVS, 0, True, reporter.notice)
    loop = assembly.start_loop(job, backend, pool, reporter)
    bench.warm_up(loop, reporter)
    emulator = pool._env
    if hasattr(pool, "send"):
        meter.watch(emulator, "send", sends=True, receives=False)
        meter.watch(emulator, "recv", sends=False, receives=True)
    else:  # an earlier commit's
        meter.watch(emulator, "step", sends=True, receives=True)

    def step() -> int:
        loop.step()
        return ENVS

    return step


def sb3(tree: str, meter: Meter) -> Callable[[], int]:
    terms = {"framework": "", "device": "cuda", "precision": "fp32", "envs": ENVS, "seconds": 0.001}
    sys.argv[1:] = [json.dumps({**terms, "helper_folders": []})]
    peer = runpy.run_path(str(Path(tree, "benchmarks/peers/time_sb3.py")))
    meter.watch(peer["model"].env, "step", sends=True, receives=True)  # with its wrappers and its frame stack
    return peer["learn"]


def main() -> None:
    meter, steps = Meter(), 0
    step = {"rldoctor": rldoctor, "sb3": sb3}[sys.argv[1]](sys.argv[2], meter)
    before, began = nullcuda.counts(), clock()
    while steps < STEPS:
        steps += step()
    seconds, counts = clock() - began, nullcuda.since(before)
    figures = {
        "outside": 1e6 * (seconds - meter.in_emulator) / steps,
        "not_overlapped": 1e6 * (seconds - meter.while_it_runs) / steps,
        "kilobytes": counts["h2d_bytes"] / 1000 / steps,
        "kernels": 4 * (counts["kernels"] + counts["graph_kernels"]) / steps,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
