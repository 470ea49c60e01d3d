"""All that rldoctor knows about each framework, one module for each. `base.Framework` is the interface."""

from rldoctor.hardware.frameworks.base import Framework
from rldoctor.hardware.frameworks.jax import Jax
from rldoctor.hardware.frameworks.tensorflow import TensorFlow
from rldoctor.hardware.frameworks.torch import Torch

BY_NAME: dict[str, Framework] = {each.name: each for each in (Torch(), Jax(), TensorFlow())}
