"""A recommendation as an install command, a requirements file or a Dockerfile."""

import json
import shlex

from rldoctor.base.system.processes import shell_line
from rldoctor.diagnose.preinstall.images import OPENCV_PACKAGES
from rldoctor.hardware.catalogue import tensorflow_row
from rldoctor.matrices.lookup import numbers
from rldoctor.model.commands import public_torch_index
from rldoctor.workflows.recommend.recommendation import Recommendation

_SYSTEM_PACKAGES = {
    "opencv-python": OPENCV_PACKAGES,
    "opencv-contrib-python": OPENCV_PACKAGES,
    "mujoco": ("libegl1", "libgl1", "libosmesa6"),
    "dm-control": ("libegl1", "libgl1", "libosmesa6"),
    "stable-baselines": ("libopenmpi-dev", *OPENCV_PACKAGES),
}


def _index(chosen: Recommendation) -> list[str]:
    return ["--extra-index-url", public_torch_index(chosen.torch_variant)] if chosen.torch_variant else []


def as_command(chosen: Recommendation, *, windows: bool = False) -> str:
    return (
        shell_line(["python", "-m", "pip", "install", *_index(chosen), *map(str, chosen.pins)], windows=windows) + "\n"
    )


def as_requirements(chosen: Recommendation) -> str:
    return "".join(f"{line}\n" for line in [" ".join(_index(chosen)), *map(str, chosen.pins)] if line)


def as_dockerfile(chosen: Recommendation, worker: str | None = None) -> str:
    """NVIDIA's wheels bring CUDA, so a slim image is enough. `worker` is a simulator, to be served to a Ray cluster."""
    system = sorted({package for pin in chosen.pins for package in _SYSTEM_PACKAGES.get(pin.name, ())})
    lines = [
        f"FROM python:{'.'.join(chosen.python.split('.')[:2])}-slim",
        "ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility",
    ]
    for pin in chosen.pins:
        row = tensorflow_row(pin.version or "") if pin.name.startswith("tensorflow") else None
        if row and numbers(row.release) < (2, 15):
            lines.append(
                f"# For a GPU, this TensorFlow needs CUDA {row.cuda} and cuDNN {row.cudnn}: see "
                f"tensorflow/tensorflow:{pin.version}-gpu"
            )
    if system:
        lines.append(
            f"RUN apt-get update \\\n && apt-get install -y --no-install-recommends {' '.join(system)} \\\n "
            "&& rm -rf /var/lib/apt/lists/*"
        )
    words = [shlex.join(_index(chosen)), *(shlex.quote(str(pin)) for pin in chosen.pins)]
    lines.append(" \\\n    ".join(["RUN python -m pip install --no-cache-dir", *filter(None, words)]))
    if worker:
        lines += [
            "WORKDIR /app",
            "COPY . .",
            "ENV PYTHONPATH=/app RAY_USAGE_STATS_ENABLED=0",
            f"# Then: rldoctor train --ray HEAD:6379 --envs 16 --env {shlex.quote(' '.join(worker.split()))}",
            "# Python and ray must be the head's versions. Start it with: docker run -e RAY_ADDRESS=HEAD:6379 IMAGE",
            "CMD " + json.dumps(["sh", "-c", 'exec ray start --block --address="$RAY_ADDRESS"']),
        ]
    return "\n".join(lines) + "\n"
