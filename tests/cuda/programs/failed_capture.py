"""Give the update a step that no graph can hold, and print what the guard made of it."""

import json
import weakref

import nullcuda
import numpy as np

from trainer.agents import make_agent
from trainer.arrays import Situation, Spaces, mapped
from trainer.backends import open_backend
from trainer.backends.base import initial_state
from trainer.backends.torch_cuda import no_garbage_collection
from trainer.proof.fast_path import GuardedLearner
from trainer.proof.reference import random_batch
from trainer.settings import settings_for

backend, rng, notices = open_backend("torch", "cuda"), np.random.default_rng(0), []
agent = make_agent("dqn", backend.ops, Spaces((84, 84), 6), settings_for("dqn", pixels=True, changes={}))
state, batch = initial_state(agent.initial_weights(rng)), random_batch(agent, rng, 4)
batches = mapped(lambda array: array[None], batch)

with no_garbage_collection():
    sound = backend.learner(agent, state)
    sound.update(batches)()
    graphs = weakref.ref(sound._update_graphs)
    del sound
    freed_at_once = graphs() is None


def losses_that_wait(online, target, batch, losses=agent.losses):
    batch.reward.sum().item()
    return losses(online, target, batch)


agent.losses = losses_that_wait
learner = GuardedLearner(backend.learner(agent, state), notices.append)
launches = {}
for name, step in (
    ("update", lambda: learner.update(batches)),
    ("acting", lambda: learner.outputs(Situation(batch[0]))),
):
    step()()
    before = nullcuda.counts()
    step()()
    launches[name] = nullcuda.since(before)["graph_launches"]
updates = float(learner.save()["count"][0])
print(json.dumps({"notices": notices, "graphs": launches, "updates": updates, "freed_at_once": freed_at_once}))
