"""JAX."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import optimizers
from ..arrays import Array, Arrays, Batch, Situation, Tensor, Tensors, unstacked
from .base import Backend, FrameStore, Learner, Pending, group
from .ops import Ops

if TYPE_CHECKING:
    from ..agents.base import Agent

_FRAMES_PER_WRITE = 32


class JaxOps(Ops):
    def __init__(self) -> None:
        self.abs, self.cos, self.exp, self.sqrt, self.tanh = jnp.abs, jnp.cos, jnp.exp, jnp.sqrt, jnp.tanh
        self.relu, self.softplus, self.log_softmax = jax.nn.relu, jax.nn.softplus, jax.nn.log_softmax
        self.sum, self.mean, self.max, self.argmax = jnp.sum, jnp.mean, jnp.max, jnp.argmax
        self.minimum, self.clip, self.concat = jnp.minimum, jnp.clip, jnp.concatenate
        self.reshape, self.transpose, self.stop_gradient = jnp.reshape, jnp.transpose, jax.lax.stop_gradient
        self.to_float = lambda x: x.astype(jnp.float32)
        self.to_bfloat16 = lambda x: x.astype(jnp.bfloat16)
        self.arange = lambda count: jnp.arange(count, dtype=jnp.float32)

    def _conv_relu(self, x: Tensor, kernel: Tensor, bias: Tensor, stride: int) -> Tensor:
        layout = ("NHWC", "HWIO", "NHWC")
        sums = jax.lax.conv_general_dilated(x, kernel, (stride, stride), "VALID", dimension_numbers=layout)
        return jax.nn.relu(sums + bias)


class JaxLearner(Learner):
    def __init__(self, agent: Agent, state: Arrays, device: Any) -> None:
        self.agent, self.accelerated, self._device = agent, True, device
        self.queues_work = device.platform == "gpu"
        self._gradients = jax.jit(jax.grad(self._objective, has_aux=True))
        self._compiled_outputs = jax.jit(self._outputs)
        self._convolves_on_the_cpu = agent.spaces.pixels and device.platform == "cpu"
        options = _without_ynnpack() if self._convolves_on_the_cpu else {}
        self._compiled_step = jax.jit(self._step, donate_argnums=0, **options)
        self._compiled_update = jax.jit(self._update, donate_argnums=0)
        self._state: Tensors = {}
        self.load(state)

    def outputs(self, situation: Situation) -> Pending:
        with jax.disable_jit(not self.accelerated):
            outputs = self._compiled_outputs(group(self._state, "weights"), situation)
        return lambda: np.asarray(outputs)

    def update(self, batches: Batch) -> Pending:
        with jax.disable_jit(not self.accelerated):
            if self._convolves_on_the_cpu:  # where a loop of XLA's own would slow them
                losses = [self._one_update(batch) for batch in unstacked(batches)]
            else:
                self._state, losses = self._compiled_update(self._state, batches)
        return lambda: np.asarray(losses)

    def gradients(self, batch: Batch) -> tuple[Array, Arrays]:
        gradients, losses = self._gradients(group(self._state, "weights"), group(self._state, "target"), batch)
        return np.asarray(losses), {name: np.asarray(value) for name, value in gradients.items()}

    def sync_target(self) -> None:
        self._state.update({f"target/{name}": value.copy() for name, value in group(self._state, "weights").items()})

    def save(self) -> Arrays:
        return {key: np.array(value) for key, value in self._state.items()}

    def load(self, state: Arrays) -> None:
        self._state = {key: jax.device_put(value.copy(), self._device) for key, value in state.items()}

    def _one_update(self, batch: Batch) -> Array:
        self._state, losses = self._compiled_step(self._state, batch)
        return np.asarray(losses)

    def _outputs(self, weights: Tensors, situation: Situation) -> Tensor:
        return self.agent.outputs(self.agent.network(weights), situation)

    def _objective(self, weights: Tensors, target: Tensors, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.agent.objective(self.agent.network(weights), self.agent.network(target), batch)

    def _step(self, state: Tensors, batch: Batch) -> tuple[Tensors, Tensor]:
        gradients, losses = self._gradients(group(state, "weights"), group(state, "target"), batch)
        return optimizers.apply(self.agent.ops, self.agent.settings, state, gradients), losses

    def _update(self, state: Tensors, batches: Batch) -> tuple[Tensors, Tensor]:
        state, losses = jax.lax.scan(self._step, state, batches)
        return state, losses


def _without_ynnpack() -> dict[str, Any]:
    """Recent releases give convolutions to YNNPACK, which is slower for our gradients. Older ones lack the option."""
    options = {"compiler_options": {"xla_cpu_experimental_ynn_fusion_type": ""}}
    try:
        jax.jit(jnp.negative, **options)(0.0)
    except (TypeError, ValueError, RuntimeError):
        return {}
    return options


class JaxStore(FrameStore):
    place = "device"

    def __init__(self, shape: tuple[int, ...], dtype: str) -> None:
        self._frames = jnp.zeros(shape, dtype).block_until_ready()
        self._write = jax.jit(lambda store, slots, frames: store.at[slots].set(frames), donate_argnums=0)
        self._gather = jax.jit(lambda store, slots: store[slots])

    def write(self, slots: Array, frames: Array) -> None:
        # Each length would be compiled anew in the middle of a run, so a short write repeats itself to fill one.
        for start in range(0, len(slots), _FRAMES_PER_WRITE):
            chosen = np.arange(start, start + _FRAMES_PER_WRITE).clip(max=len(slots) - 1)
            self._frames = self._write(self._frames, slots[chosen], frames[chosen])

    def gather(self, slots: Array) -> Tensor:
        return self._gather(self._frames, slots)


class JaxBackend(Backend):
    name, version = "jax", jax.__version__

    def __init__(self, device: Any) -> None:
        self._device, self.ops = device, JaxOps()
        self.on_gpu = device.platform == "gpu"
        if self.on_gpu:
            self.device_name = device.device_kind
            if capability := getattr(device, "compute_capability", None):
                self.compute_capability = tuple(map(int, capability.split(".")))
        jax.config.update("jax_default_device", device)

    def learner(self, agent: Agent, state: Arrays) -> Learner:
        return JaxLearner(agent, state, self._device)

    def to_device(self, array: Array) -> Tensor:
        return jax.device_put(array, self._device)

    def device_store(self, shape: tuple[int, ...], dtype: str, size: int) -> FrameStore | None:
        limit = (self._device.memory_stats() or {}).get("bytes_limit", 0) if self.on_gpu else 0
        try:
            return JaxStore(shape, dtype) if size < 0.4 * limit else None
        except RuntimeError:  # the limit takes no account of other processes
            return None

    def _allow_tf32(self, allowed: bool) -> None:
        jax.config.update("jax_default_matmul_precision", "tensorfloat32" if allowed else "float32")


def open_device(prefer_gpu: bool) -> Backend:
    with contextlib.suppress(AttributeError):  # on the CPU, a step is over when its call returns
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    if not prefer_gpu:
        jax.config.update("jax_platforms", "cpu")
    first = jax.devices()[0]
    return JaxBackend(first if prefer_gpu and first.platform == "gpu" else jax.devices("cpu")[0])
