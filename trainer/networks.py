"""The networks. Kernels are height x width x in x out on every backend."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from .arrays import Arrays, Spaces, Tensor, Tensors
from .backends.ops import Ops

NATURE_FEATURES = 7 * 7 * 64


class Network:
    """A torso, a hidden layer and a linear output, with one set of weights.

    For images this is the network of Mnih et al. (2015). For vectors the torso is one more hidden layer.
    """

    def __init__(self, ops: Ops, spaces: Spaces, weights: Tensors) -> None:
        self.ops, self.spaces, self.weights = ops, spaces, weights

    def __call__(self, observations: Tensor) -> Tensor:
        return self.head(self.torso(observations))

    def torso(self, observations: Tensor) -> Tensor:
        ops = self.ops
        if not self.spaces.pixels:
            return self.dense_relu("input", observations[:, 0])  # [B, hidden]
        x = ops.conv_relu_on_frames(observations, *self._layer("conv1"), stride=4)  # [B, 20, 20, 32]
        x = ops.conv_relu(x, *self._layer("conv2"), stride=2)  # [B, 9, 9, 64]
        x = ops.conv_relu(x, *self._layer("conv3"), stride=1)  # [B, 7, 7, 64]
        return ops.to_float(ops.reshape(x, (-1, NATURE_FEATURES)))  # [B, 3136]

    def head(self, features: Tensor) -> Tensor:
        return self.dense("output", self.dense_relu("hidden", features))  # [B, outputs]

    def dense(self, name: str, x: Tensor) -> Tensor:
        return self.ops.dense(x, *self._layer(name))

    def dense_relu(self, name: str, x: Tensor) -> Tensor:
        return self.ops.dense_relu(x, *self._layer(name))

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.kernel"], self.weights[f"{name}.bias"]


class Precomputed(Network):
    """A network whose work on certain observations is done elsewhere. `results` gives their features and outputs."""

    def __init__(self, network: Network, observations: Tensor, results: Callable[[], Sequence[Tensor]]) -> None:
        super().__init__(network.ops, network.spaces, network.weights)
        self._observations, self._results = observations, results

    def __call__(self, observations: Tensor) -> Tensor:
        if observations is self._observations:
            return self._results()[1]
        return super().__call__(observations)

    def torso(self, observations: Tensor) -> Tensor:
        if observations is self._observations:
            return self._results()[0]
        return super().torso(observations)


def feature_count(spaces: Spaces, hidden: int) -> int:
    """How many numbers the torso gives for each observation."""
    return NATURE_FEATURES if spaces.pixels else hidden


def network_weights(
    rng: np.random.Generator, spaces: Spaces, hidden: int, outputs: int, *, small: bool = False
) -> Arrays:
    shapes: dict[str, tuple[int, ...]]
    if spaces.pixels:
        shapes = {"conv1": (8, 8, spaces.stack, 32), "conv2": (4, 4, 32, 64), "conv3": (3, 3, 64, 64)}
    else:
        shapes = {"input": (spaces.frame_shape[0], hidden)}
    shapes.update(hidden=(feature_count(spaces, hidden), hidden), output=(hidden, outputs))
    weights: Arrays = {}
    for name, shape in shapes.items():
        weights.update(layer_weights(rng, name, shape, small=small))
    return weights


def layer_weights(rng: np.random.Generator, name: str, shape: tuple[int, ...], *, small: bool = False) -> Arrays:
    """Glorot-uniform weights, or the smaller ones that Dopamine gives its distributional agents."""
    fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]
    limit = math.sqrt(math.sqrt(3) / fan_in if small else 6 / (fan_in + fan_out))
    return {
        f"{name}.kernel": rng.uniform(-limit, limit, shape).astype(np.float32),
        f"{name}.bias": np.zeros(shape[-1], np.float32),
    }
