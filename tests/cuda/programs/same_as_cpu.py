"""Train on the device and on the CPU, and print which arrays differ.

Six environments owe one update and then two, so two graphs are captured. The replay wraps round, and the target is
copied several times.
"""

import io
import json
import os
import sys

import numpy as np

from trainer.agents import make_agent
from trainer.assembly import build_loop
from trainer.backends import open_backend
from trainer.envs.local import LocalPool
from trainer.events import Reporter
from trainer.proof.tasks import Catch, Dock
from trainer.settings import PRESETS, settings_for

SMALL = {
    "min_replay_history": 24,
    "replay_capacity": 60,
    "batch_size": 8,
    "target_update_period": 18,
    "hidden_units": 64,
    "epsilon_decay_period": 10,
    "num_tau_samples": 4,
    "num_tau_prime_samples": 4,
    "num_quantile_samples": 4,
}


def trained(device, name, layout="tiled", precision="fp32", replay_on="device", idle=False, **changes):
    backend, said = open_backend("torch", device), io.StringIO()
    backend.set_precision(precision)
    backend.ops.layout = layout
    if replay_on == "host":
        backend.device_store = lambda *_: None
    task = Dock if PRESETS[name].continuous else Catch
    settings = settings_for(name, pixels=task.spaces.pixels, changes={**SMALL, **changes})
    agent = make_agent(name, backend.ops, task.spaces, settings)
    loop = build_loop(backend, agent, LocalPool([task(lane) for lane in range(6)]), 0, Reporter(said))
    loop._waits_for_priorities = loop.replay.prioritized  # a GPU would set them a step later
    if backend.on_gpu:
        loop.learner.is_idle = lambda: idle
        assert loop.replay.frames.place == replay_on
    loop.begin()
    for _ in range(14):
        loop.step()
    loop.settle()
    assert loop.updates
    assert loop.learner.accelerated == backend.on_gpu, said.getvalue()
    return loop.learner.save()


os.environ["RLDOCTOR_OVERLAP"] = "0"
case = json.loads(sys.argv[1])
found, expected = trained("cuda", **case), trained("cpu", **case)
print(json.dumps([key for key in expected if not np.array_equal(found[key], expected[key])]))
