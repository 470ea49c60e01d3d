"""PyTorch's operations and its learner."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch.nn import functional
from torch.optim.adam import adam

from .. import optimizers
from ..arrays import Array, Arrays, Batch, Record, Situation, Tensor, mapped, unstacked
from ..networks import Network, Precomputed
from .base import Learner, Pending, group
from .ops import CHANNELS_FIRST, Ops
from .torch_cuda import download, upload

if TYPE_CHECKING:
    from ..agents.base import Agent

_FUSED_CPU_ADAM = (2, 4)
_OUT_HEIGHT_WIDTH_IN, _OUT_IN_HEIGHT_WIDTH = (3, 0, 1, 2), (3, 2, 0, 1)  # orders of a kernel's axes


class TorchOps(Ops):
    def __init__(self, device: torch.device) -> None:
        self.abs, self.cos, self.exp, self.sqrt, self.tanh = torch.abs, torch.cos, torch.exp, torch.sqrt, torch.tanh
        self.relu = torch.relu_  # in place: it only ever follows a layer, whose output is not needed again
        self.softplus, self.stop_gradient = functional.softplus, torch.detach
        self.sum, self.mean, self.max, self.argmax = torch.sum, torch.mean, torch.amax, torch.argmax
        self.minimum, self.clip, self.concat = torch.minimum, torch.clamp, torch.cat
        self.reshape, self.transpose = torch.reshape, torch.permute
        self.log_softmax = lambda x: torch.log_softmax(x, -1)
        self.to_float = lambda x: x.float()
        self.to_bfloat16 = lambda x: x.bfloat16()
        self.arange = lambda count: torch.arange(count, dtype=torch.float32, device=device)

    def _conv_relu(self, x: Tensor, kernel: Tensor, bias: Tensor, stride: int) -> Tensor:
        # The permutations are views: torch keeps whichever layout the first layer's input had.
        sums = functional.conv2d(x.permute(0, 3, 1, 2), kernel.permute(3, 2, 0, 1), bias, stride)
        return sums.relu_().permute(0, 2, 3, 1)

    def channels_to_end(self, frames: Tensor) -> Tensor:
        view = frames.permute(0, 2, 3, 1)
        return view if self.layout == CHANNELS_FIRST else view.contiguous()

    def transpose_bytes(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.view(torch.int32).permute(axes).contiguous().view(torch.uint8)

    def dense(self, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, x, kernel)


class TorchLearner(Learner):
    """Plain steps, one operation after another. The learners for several cores and for a GPU build on it."""

    def __init__(self, agent: Agent, state: Arrays, device: torch.device) -> None:
        self.agent, self._device, self.accelerated = agent, device, False
        self._state = {key: self._stored(value) for key, value in state.items()}
        self._weights, self._target = group(self._state, "weights"), group(self._state, "target")
        self._moments = [list(map(group(self._state, kind).get, self._weights)) for kind in ("first", "second")]
        for weight in self._weights.values():
            weight.requires_grad_()
        release = tuple(int(part) for part in torch.__version__.split(".")[:2])
        self._fused = agent.settings.optimizer == "adam" and (device.type == "cuda" or release >= _FUSED_CPU_ADAM)

    def outputs(self, situation: Situation) -> Pending:
        return download(self._outputs(self._upload(situation)))

    def update(self, batches: Batch) -> Pending:
        return download(self._update(self._upload(batches)))

    def gradients(self, batch: Batch) -> tuple[Array, Arrays]:
        losses, gradients = self._gradients(self._upload(batch), self.agent.network(self._target))
        return losses.cpu().numpy(), {name: value.cpu().numpy() for name, value in zip(self._weights, gradients)}

    def sync_target(self) -> None:
        for name, weight in self._weights.items():
            self._target[name].copy_(weight.detach())

    def save(self) -> Arrays:
        return {key: value.detach().cpu().numpy().copy() for key, value in self._state.items()}

    def load(self, state: Arrays) -> None:
        for key, value in self._state.items():
            value.detach().copy_(torch.tensor(state[key]))  # in place: captured graphs hold these addresses

    def _stored(self, value: Array) -> Tensor:
        """A convolution's kernel keeps its shape, and lies in memory as torch reads it, so no step has to copy it."""
        tensor = torch.tensor(value, device=self._device)
        if tensor.ndim != 4:
            return tensor
        order = _OUT_IN_HEIGHT_WIDTH if self.agent.ops.layout == CHANNELS_FIRST else _OUT_HEIGHT_WIDTH_IN
        return tensor.permute(order).contiguous().permute([order.index(axis) for axis in range(4)])

    def _upload(self, record: Record) -> Record:
        return mapped(partial(upload, device=self._device), record)

    def _outputs(self, situation: Situation) -> Tensor:
        with torch.no_grad():
            return self.agent.outputs(self.agent.network(self._weights), situation)

    def _gradients(self, batch: Batch, target: Network) -> tuple[Tensor, list[Tensor]]:
        objective, losses = self.agent.objective(self.agent.network(self._weights), target, batch)
        return losses.detach(), list(torch.autograd.grad(objective, list(self._weights.values())))

    def _update(self, batches: Batch) -> Tensor:
        history = []
        for batch, target in self._with_targets(batches):
            losses, gradients = self._gradients(batch, target)
            with torch.no_grad():
                self._apply(list(map(_laid_out_like, gradients, self._weights.values())))
            history.append(losses)
        return torch.stack(history)

    def _with_targets(self, batches: Batch) -> Iterator[tuple[Batch, Network]]:
        """Give each batch with its target network. One that stands still sees all their observations in one pass."""
        target = self.agent.network(self._target)
        if self.agent.settings.target_smoothing or self.agent.spaces.continuous:
            for batch in unstacked(batches):
                yield batch, target
            return
        count = len(batches.reward)
        features = target.torso(batches.next_observation.flatten(0, 1))
        outputs = target.head(features)
        for batch, *results in zip(unstacked(batches), features.chunk(count), outputs.chunk(count)):
            yield batch, Precomputed(target, batch.next_observation, partial(tuple, results))

    def _apply(self, gradients: list[Tensor]) -> None:
        settings, weights, count = self.agent.settings, list(self._weights.values()), self._state["count"]
        if self._fused:
            counts = list(count.repeat(len(weights)).unbind())
            adam(
                weights, gradients, *self._moments, [], counts, fused=True, capturable=self._device.type == "cuda",
                amsgrad=False, beta1=optimizers.BETA1, beta2=optimizers.BETA2, lr=settings.learning_rate,
                weight_decay=0.0, eps=settings.optimizer_epsilon, maximize=False,
            )  # fmt: skip
        else:
            for weight, gradient, first, second in zip(weights, gradients, *self._moments):
                results = optimizers.step(self.agent.ops, settings, count + 1, weight, gradient, first, second)
                for old, new in zip((weight, first, second), results):
                    old.copy_(new)
        count += 1
        if settings.target_smoothing:
            for name, weight in self._weights.items():
                self._target[name].lerp_(weight, settings.target_smoothing)


def _laid_out_like(gradient: Tensor, weight: Tensor) -> Tensor:
    """Fused Adam walks both in the order of their memory."""
    if gradient.stride() == weight.stride():
        return gradient
    return torch.empty_like(weight).copy_(gradient)
