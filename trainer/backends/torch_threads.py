"""PyTorch on several CPU cores. Two threads that each run whole operations waste less than two that share each one.

Helper threads run the target network, act, and find the gradient of each layer's weights. Every sum has a fixed order,
so the results do not depend on which thread is quicker.
"""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

import torch

from ..arrays import Arrays, Batch, Situation, Tensor, unstacked
from ..networks import Network, Precomputed
from .background import BackgroundLearner
from .base import Learner, Pending
from .torch_deferred import Work, deferred_gradients
from .torch_learner import TorchLearner

if TYPE_CHECKING:
    from ..agents.base import Agent

_CPU, _HELPERS = torch.device("cpu"), 2


def threaded_learner(agent: Agent, state: Arrays, cores: int) -> Learner:
    take_half = partial(torch.set_num_threads, cores // 2)
    helpers = ThreadPoolExecutor(_HELPERS, "helper", take_half)
    return BackgroundLearner(ThreadedLearner(agent, state, helpers), take_half)


class ThreadedLearner(TorchLearner):
    def __init__(self, agent: Agent, state: Arrays, helpers: ThreadPoolExecutor) -> None:
        super().__init__(agent, state, _CPU)
        self._helpers = helpers
        self._acting: list[Future[Tensor]] = []

    def outputs(self, situation: Situation) -> Pending:
        acting = self._helpers.submit(self._outputs, self._upload(situation))
        self._acting = [*(earlier for earlier in self._acting if not earlier.done()), acting]
        return lambda: acting.result().numpy()

    def load(self, state: Arrays) -> None:
        self._finish_acting()
        super().load(state)

    def _with_targets(self, batches: Batch) -> Iterator[tuple[Batch, Network]]:
        """A helper runs the target network while this thread runs the online one."""
        target = self.agent.network(self._target)
        for batch in unstacked(batches):
            results = self._start(partial(_features_and_outputs, target, batch.next_observation))
            yield batch, Precomputed(target, batch.next_observation, results)

    def _gradients(self, batch: Batch, target: Network) -> tuple[Tensor, list[Tensor]]:
        return deferred_gradients(self.agent, self._weights, target, batch, self._start, last_shares=_HELPERS)

    def _start(self, work: Work) -> Work:
        return self._helpers.submit(work).result

    def _apply(self, gradients: list[Tensor]) -> None:
        self._finish_acting()
        super()._apply(gradients)

    def _finish_acting(self) -> None:
        """The weights must not change under a helper that still reads them."""
        while self._acting:
            self._acting.pop().result()


def _features_and_outputs(network: Network, observations: Tensor) -> tuple[Tensor, Tensor]:
    features = network.torso(observations)
    return features, network.head(features)
