"""TensorFlow 2, without Keras."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from .. import optimizers
from ..arrays import Array, Arrays, Batch, Situation, Tensor, Tensors, mapped, unstacked
from .base import Backend, Learner, Pending, group
from .ops import Ops

if TYPE_CHECKING:
    from ..agents.base import Agent


class TensorFlowOps(Ops):
    def __init__(self) -> None:
        self.abs, self.cos, self.exp, self.sqrt, self.tanh = tf.abs, tf.cos, tf.exp, tf.sqrt, tf.tanh
        self.relu, self.softplus, self.log_softmax = tf.nn.relu, tf.nn.softplus, tf.nn.log_softmax
        self.sum, self.mean, self.max, self.argmax = tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.argmax
        self.minimum, self.clip, self.concat = tf.minimum, tf.clip_by_value, tf.concat
        self.reshape, self.transpose, self.stop_gradient = tf.reshape, tf.transpose, tf.stop_gradient
        self.to_float = lambda x: tf.cast(x, tf.float32)
        self.to_bfloat16 = lambda x: tf.cast(x, tf.bfloat16)
        self.arange = lambda count: tf.range(count, dtype=tf.float32)

    def _conv_relu(self, x: Tensor, kernel: Tensor, bias: Tensor, stride: int) -> Tensor:
        return tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, stride, "VALID"), bias))

    def transpose_bytes(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return tf.bitcast(tf.transpose(tf.bitcast(x, tf.int32), axes[:-1]), tf.uint8)

    def dense(self, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return tf.nn.bias_add(tf.matmul(x, kernel), bias)


class TensorFlowLearner(Learner):
    """Each step waits for its result, because a copy made later would also wait for all that was queued since."""

    def __init__(self, agent: Agent, state: Arrays, device: str) -> None:
        self.agent, self._device = agent, device
        self.accelerated = "GPU" in device
        with tf.device(device):
            self._state = {key: tf.Variable(value) for key, value in state.items()}
        self._weights, self._target = group(self._state, "weights"), group(self._state, "target")
        self._outputs_by_mode, self._update_by_mode = (
            {compiled: tf.function(step, jit_compile=compiled, autograph=False) for compiled in (False, True)}
            for step in (self._outputs, self._update)
        )

    def outputs(self, situation: Situation) -> Pending:
        with tf.device(self._device):
            outputs = np.asarray(self._outputs_by_mode[self.accelerated](situation))
        return lambda: outputs

    def update(self, batches: Batch) -> Pending:
        with tf.device(self._device):
            losses = np.asarray(self._update_by_mode[self.accelerated](batches))
        return lambda: losses

    def gradients(self, batch: Batch) -> tuple[Array, Arrays]:
        with tf.device(self._device):
            losses, gradients = self._gradients(mapped(tf.constant, batch))
        return np.asarray(losses), {name: np.asarray(value) for name, value in gradients.items()}

    def sync_target(self) -> None:
        for name, weight in self._weights.items():
            self._target[name].assign(weight)

    def save(self) -> Arrays:
        return {key: np.array(value.numpy()) for key, value in self._state.items()}

    def load(self, state: Arrays) -> None:
        for key, variable in self._state.items():
            variable.assign(state[key])

    def _outputs(self, situation: Situation) -> Tensor:
        return self.agent.outputs(self.agent.network(self._weights), situation)

    def _gradients(self, batch: Batch) -> tuple[Tensor, Tensors]:
        online, target = self.agent.network(self._weights), self.agent.network(self._target)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._weights)
            objective, losses = self.agent.objective(online, target, batch)
        return losses, tape.gradient(objective, self._weights)

    def _update(self, batches: Batch) -> Tensor:
        history = []
        for batch in unstacked(batches):
            losses, gradients = self._gradients(batch)
            self._apply(gradients)
            history.append(losses)
        return tf.stack(history)

    def _apply(self, gradients: Tensors) -> None:
        settings, state = self.agent.settings, self._state
        if settings.optimizer != "adam" or settings.target_smoothing:
            for key, value in optimizers.apply(self.agent.ops, settings, state, gradients).items():
                if value is not state[key]:
                    state[key].assign(value)
            return
        count = state["count"].assign_add([1.0])[0]
        beta1_power, beta2_power = optimizers.BETA1**count, optimizers.BETA2**count
        epsilon = settings.optimizer_epsilon * tf.sqrt(1 - beta2_power)  # this kernel adds it before the correction
        for name, gradient in gradients.items():
            weight, first, second = (state[f"{kind}/{name}"].handle for kind in ("weights", "first", "second"))
            tf.raw_ops.ResourceApplyAdam(
                var=weight, m=first, v=second, beta1_power=beta1_power, beta2_power=beta2_power, grad=gradient,
                lr=settings.learning_rate, beta1=optimizers.BETA1, beta2=optimizers.BETA2, epsilon=epsilon,
            )  # fmt: skip


class TensorFlowBackend(Backend):
    name, version = "tensorflow", tf.__version__
    why_no_device_store = "only torch and JAX keep them on the card"

    def __init__(self, prefer_gpu: bool) -> None:
        gpus = tf.config.list_physical_devices("GPU")[:1] if prefer_gpu else []
        with contextlib.suppress(RuntimeError):  # too late if a backend is already open in this process
            tf.config.set_visible_devices(gpus, "GPU")
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
        self.ops, self.on_gpu = TensorFlowOps(), bool(gpus)
        self._device = "/GPU:0" if gpus else "/CPU:0"
        if gpus:
            details = tf.config.experimental.get_device_details(gpus[0])
            self.device_name = details.get("device_name", "GPU")
            self.compute_capability = details.get("compute_capability")

    def learner(self, agent: Agent, state: Arrays) -> Learner:
        return TensorFlowLearner(agent, state, self._device)

    def to_device(self, array: Array) -> Tensor:
        with tf.device(self._device):
            return tf.identity(array)

    def _allow_tf32(self, allowed: bool) -> None:
        tf.config.experimental.enable_tensor_float_32_execution(allowed)


def open_device(prefer_gpu: bool) -> Backend:
    return TensorFlowBackend(prefer_gpu)
