"""What the calling process has already imported. Nothing more is imported to find out."""

import contextlib
import sys

from rldoctor.model.snapshot import FRAMEWORKS, Kernel

_SAME_NAME = "numpy scipy pandas torch torchvision tensorflow keras jax jaxlib flax gym gymnasium mujoco"
_DISTRIBUTIONS = {
    **{name: name for name in _SAME_NAME.split()},
    "google.protobuf": "protobuf",
    "ale_py": "ale-py",
    "stable_baselines3": "stable-baselines3",
    "PIL": "pillow",
}


def read_kernel() -> Kernel:
    loaded = {}
    for module, name in _DISTRIBUTIONS.items():
        version = getattr(sys.modules.get(module), "__version__", None)
        if isinstance(version, str):
            loaded[name] = str(version)
    on_gpu = [name for name in FRAMEWORKS if name in loaded and _has_started_gpu(name)]
    return Kernel(loaded, on_gpu)


def _has_started_gpu(framework: str) -> bool:
    """Tell whether it has, asking only what does not itself start the GPU. Return True where that can't be told."""
    with contextlib.suppress(AttributeError, KeyError):
        if framework == "torch":
            return bool(sys.modules["torch"].cuda.is_initialized())
        if framework == "jax":
            return bool({"cuda", "gpu"} & set(sys.modules["jax._src.xla_bridge"]._backends))
        return bool(getattr(sys.modules["tensorflow.python.eager.context"]._context, "_initialized", False))
    return True
