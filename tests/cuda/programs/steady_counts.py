"""Print what one step of steady DQN on Pong asks of the device."""

import io
import json

import nullcuda

from trainer import assembly, bench
from trainer.envs.pools import open_pool
from trainer.events import Reporter
from trainer.job import Job

reporter = Reporter(io.StringIO())
job = Job("bench", "torch", env="ALE/Pong-v5", device="cuda", settings=bench.STEADY)
backend = assembly.announce_backend(job, reporter)
backend.layouts = backend.layouts[:1]  # timing them means nothing here
pool = open_pool(job, assembly.recipe_for(job.env, {}), 32, 0, True, reporter.notice)
loop = assembly.start_loop(job, backend, pool, reporter)
bench.warm_up(loop, reporter)
before = nullcuda.counts()
speed = bench.measure(loop, reporter, 1280, 0)
counts = nullcuda.since(before)
figures = {
    "replay_on": loop.replay.frames.place,
    "bytes_a_step": counts["h2d_bytes"] / speed.steps,
    "kernels_an_update": (counts["kernels"] + counts["graph_kernels"]) / speed.updates,
    "pageable_copies": counts["pageable_copies"],
}
print(json.dumps(figures))
