"""Gradients with a short critical path.

An update has one chain that must run in order: the online network forwards, then the error backwards. The gradient of
each layer's own weights is no part of it, so it goes to a helper: another thread on a CPU, another stream on a GPU.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch.nn import functional

from ..arrays import Batch, Tensor, Tensors
from ..networks import Network
from .ops import Ops
from .torch_learner import TorchOps

if TYPE_CHECKING:
    from ..agents.base import Agent

LayerGradients = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # from the input and the sums' gradient
Work = Callable[[], tuple[Tensor, Tensor]]
Helper = Callable[[Work], Work]  # starts the work, and gives a function that waits for its result


def deferred_gradients(
    agent: Agent, weights: Tensors, target: Network, batch: Batch, helper: Helper, last_shares: int = 1
) -> tuple[Tensor, list[Tensor]]:
    """Give the losses and the gradients.

    The error reaches the first layer last, when nothing else is left to do. `last_shares` helpers then share its batch.
    """
    ops = _DeferringOps(agent.ops, batch.reward.device, helper, last_shares)
    objective, losses = agent.objective(Network(ops, agent.spaces, weights), target, batch)
    return losses.detach(), ops.gradients(objective, list(weights.values()))


class _Deferred(NamedTuple):
    kernel: Tensor
    bias: Tensor
    gradients: Work


class _DeferringOps(TorchOps):
    """The operations of one update. Autograd passes the error back, and helpers find each layer's own gradients."""

    def __init__(self, like: Ops, device: torch.device, helper: Helper, last_shares: int) -> None:
        super().__init__(device)
        self.layout, self.precision = like.layout, like.precision
        self._helper, self._last_shares = helper, last_shares
        self._first_sums: list[Tensor] = []
        self._deferred: list[_Deferred] = []

    def dense_relu(self, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        x, kernel, bias = map(self._rounded, (x, kernel, bias))
        sums = torch.addmm(bias.detach(), x, kernel.detach())
        return self._relu_deferring(x, sums, kernel, bias, lambda x, error: (x.T @ error, error.sum(0))).float()

    def _conv_relu(self, x: Tensor, kernel: Tensor, bias: Tensor, stride: int) -> Tensor:
        image, filters = x.permute(0, 3, 1, 2), kernel.detach().permute(3, 2, 0, 1)

        def layer_gradients(image: Tensor, error: Tensor) -> tuple[Tensor, Tensor]:
            geometry = [stride, stride], [0, 0], [1, 1], False, [0, 0], 1
            _, of_filters, of_bias = torch.ops.aten.convolution_backward(
                error, image, filters, [len(filters)], *geometry, [False, True, True]
            )
            return of_filters.permute(2, 3, 1, 0), of_bias

        sums = functional.conv2d(image, filters, bias.detach(), stride)
        return self._relu_deferring(image, sums, kernel, bias, layer_gradients).permute(0, 2, 3, 1)

    def gradients(self, objective: Tensor, weights: list[Tensor]) -> list[Tensor]:
        direct = torch.autograd.grad(objective, [*weights, *self._first_sums], allow_unused=True)
        tensors = [tensor for each in self._deferred for tensor in (each.kernel, each.bias)]
        found = [gradient for each in self._deferred for gradient in each.gradients()]
        deferred = torch.autograd.grad(tensors, weights, found, allow_unused=True)
        return [_sum_of(*parts) for parts in zip(direct, deferred)]

    def _relu_deferring(self, x: Tensor, sums: Tensor, kernel: Tensor, bias: Tensor, work: LayerGradients) -> Tensor:
        is_first = not sums.requires_grad
        shares = self._last_shares if is_first else 1
        # The hook must not refer to self, or each update's tensors would wait for the garbage collector.
        inputs, deferred, helper = x.detach(), self._deferred, self._helper

        def defer(error: Tensor) -> None:
            for share in zip(inputs.chunk(shares), error.chunk(shares)):
                deferred.append(_Deferred(kernel, bias, helper(partial(work, *share))))

        if is_first:
            self._first_sums.append(sums.requires_grad_())
        sums.register_hook(defer)
        return sums.relu() if is_first else sums.relu_()


def _sum_of(first: Tensor | None, second: Tensor | None) -> Tensor:
    if first is None or second is None:
        return second if first is None else first
    return first + second
