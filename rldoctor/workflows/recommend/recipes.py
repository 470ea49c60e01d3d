"""A recommendation as a recipe."""

import json
import shlex

from rldoctor.hardware.catalogue import tensorflow_row
from rldoctor.installers import recipes
from rldoctor.matrices.lookup import numbers
from rldoctor.model.torch_indexes import public_torch_index
from rldoctor.workflows.recommend.recommendation import Recommendation


def recipe_of(chosen: Recommendation) -> recipes.Recipe:
    comments = []
    for pin in chosen.pins:
        if not pin.name.startswith("tensorflow"):
            continue
        row = tensorflow_row(pin.version or "")
        if row and numbers(row.release) < (2, 15):
            image = "tensorflow/tensorflow:{}.{}.0-gpu".format(*numbers(row.release))  # some patches have none
            comments.append(f"For a GPU, this TensorFlow needs CUDA {row.cuda} and cuDNN {row.cudnn}: see {image}")
    return recipes.Recipe(
        python=".".join(chosen.python.split(".")[:2]),
        lines={pin.name: str(pin) for pin in chosen.pins},
        indexes=[public_torch_index(chosen.torch_variant)] if chosen.torch_variant else [],
        comments=comments,
    )


def worker_lines(simulator: str) -> list[str]:
    """Give the end of a Dockerfile that serves a simulator to a Ray cluster."""
    return [
        "ENV PYTHONPATH=/app RAY_USAGE_STATS_ENABLED=0",
        f"# Then: rldoctor train --ray HEAD:6379 --envs 16 --env {shlex.quote(' '.join(simulator.split()))}",
        "# Python and ray must be the head's versions. Start it with: docker run -e RAY_ADDRESS=HEAD:6379 IMAGE",
        "CMD " + json.dumps(["sh", "-c", 'exec ray start --block --address="$RAY_ADDRESS"']),
    ]
