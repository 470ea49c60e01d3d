"""What the tag of a well-known image says is inside it."""

import re

from rldoctor.matrices.tables import ImagePython, table
from rldoctor.model.findings import Location
from rldoctor.model.requirements import covers
from rldoctor.readers.specs.model import Image, Pin, Spec

# The python3 package of each release of Ubuntu and Debian.
_SYSTEM_PYTHONS = {
    r"ubuntu:?16\.04|ubuntu:xenial": "3.5",
    r"ubuntu:?18\.04|ubuntu:bionic": "3.6",
    r"ubuntu:?20\.04|ubuntu:focal": "3.8",
    r"ubuntu:?22\.04|ubuntu:jammy": "3.10",
    r"ubuntu:?24\.04|ubuntu:noble": "3.12",
    r"debian:(11|bullseye)": "3.9",
    r"debian:(12|bookworm)": "3.11",
    r"debian:(13|trixie)": "3.13",
}
# What PyTorch's images of those releases hold too, since they were built before the later ones existed.
_BESIDE_TORCH = {"<2.3": ("numpy", "<2"), "<2": ("setuptools", "<67")}


def from_image(name: str, where: Location) -> Spec:
    spec, short = Spec(image=Image(name, where), brings_python=True), name.lower().partition("@")[0]
    spec.python = _python_beside_framework(short)
    if "$" in name:
        spec.unread.append((where, f"the image {name}"))
    if found := re.search(r"(?:^|/)python:(\d\.\d+)|uv:.*python(\d\.\d+)", short):
        spec.python = found[1] or found[2]
    elif found := re.search(r"pytorch/pytorch:(\d+(?:\.\d+){1,2})-cuda(\d+)\.(\d)", short):
        spec.pins.append(
            Pin("torch", f"=={found[1]}", location=where, variant=f"cu{found[2]}{found[3]}", in_image=True)
        )
        beside = (pin for torches, pin in _BESIDE_TORCH.items() if covers(torches, found[1]))
        spec.pins += [Pin(package, specifier, location=where, in_image=True) for package, specifier in beside]
    elif "tensorflow/tensorflow:" in short and "custom-op" in short:
        pass  # these hold the tools that build TensorFlow's extensions, and no TensorFlow
    elif found := re.search(r"tensorflow/tensorflow:(\d+\.\d+\.\d+)(.*-gpu)?", short):
        gpu_name = "tensorflow-gpu" if found[1].startswith(("1.", "2.0.")) else "tensorflow"
        name = gpu_name if found[2] else "tensorflow-cpu"
        spec.pins.append(Pin(name, f"=={found[1]}", location=where, variant="image", in_image=True))
    elif found := re.search(r"(?:nvidia|rocm|pytorch|tensorflow)/(?:py)?(torch|jax|tensorflow)\b", short):
        # The image has its own build, which the tag does not name.
        spec.pins.append(Pin(found[1], location=where, url=True, in_image=True))
    return spec


def _python_beside_framework(image: str) -> str | None:
    if found := re.match(r"(?:docker\.io/)?([^:]+):(\d+(?:\.\d+)+)", image):
        rows = (row for row in table(ImagePython) if row.image == found[1] and covers(row.tags, found[2]))
        return next((row.python for row in rows), None)
    return None


def system_python(image: str) -> str | None:
    """The Python that apt installs as python3 in that image."""
    return next((python for pattern, python in _SYSTEM_PYTHONS.items() if re.search(pattern, image.lower())), None)
