"""PyTorch on a GPU. A batch of 32 fills little of a card, so steps are captured as graphs with parallel branches."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from ..arrays import Arrays, Batch, Situation, Tensor
from ..networks import Network
from .base import Pending
from .torch_cuda import Graphs, download
from .torch_deferred import Work, deferred_gradients
from .torch_learner import TorchLearner

if TYPE_CHECKING:
    from ..agents.base import Agent

_BRANCHES = 2


class CudaLearner(TorchLearner):
    queues_work = True

    def __init__(self, agent: Agent, state: Arrays, device: torch.device) -> None:
        super().__init__(agent, state, device)
        self.accelerated = True
        self._acting_graphs = Graphs(changes=[])
        self._update_graphs = Graphs(changes=list(self._state.values()))
        self._branches = [torch.cuda.Stream() for _ in range(_BRANCHES)]
        self._updated = torch.cuda.Event()

    def outputs(self, situation: Situation) -> Pending:
        if not self.accelerated:
            return super().outputs(situation)
        return download(self._acting_graphs.run(self._outputs, self._upload(situation)))

    def update(self, batches: Batch) -> Pending:
        if self.accelerated:
            losses = download(self._update_graphs.run(self._update, self._upload(batches)))
        else:
            losses = super().update(batches)
        self._updated.record()
        return losses

    def is_idle(self) -> bool:
        return bool(self._updated.query())

    def _gradients(self, batch: Batch, target: Network) -> tuple[Tensor, list[Tensor]]:
        """Plain steps are limited by the host, so more streams would only slow them."""
        if self.accelerated and self.agent.spaces.pixels and self._branches:
            return deferred_gradients(self.agent, self._weights, target, batch, self._start_on_a_branch)
        return super()._gradients(batch, target)

    def _start_on_a_branch(self, work: Work) -> Work:
        branch = self._branches.pop(0)
        self._branches.append(branch)
        branch.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(branch):
            result = work()

        # This holds `work`, and so its inputs, whose memory the main stream could otherwise reuse too soon.
        def join(inputs: Work = work) -> tuple[Tensor, Tensor]:
            torch.cuda.current_stream().wait_stream(branch)
            return result

        return join
