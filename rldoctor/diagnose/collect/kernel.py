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
    versions = {name: getattr(sys.modules.get(module), "__version__", None) for module, name in _DISTRIBUTIONS.items()}
    loaded = {name: str(version) for name, version in versions.items() if isinstance(version, str)}
    return Kernel(loaded, [name for name in FRAMEWORKS if name in loaded and _has_started_gpu(name)])


def _has_started_gpu(framework: str) -> bool:
    """Asks only what does not itself start the GPU. True where that can't be told."""
    with contextlib.suppress(AttributeError, KeyError):
        if framework == "torch":
            return bool(sys.modules["torch"].cuda.is_initialized())
        if framework == "jax":
            return bool({"cuda", "gpu"} & set(sys.modules["jax._src.xla_bridge"]._backends))
        return bool(getattr(sys.modules["tensorflow.python.eager.context"]._context, "_initialized", False))
    return True
