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
    spec = Spec(image=Image(name, where), brings_python=True)
    image = name.lower().partition("@")[0]  # without its digest
    spec.python = _python_beside_framework(image)
    if "$" in name:
        spec.unread.append((where, f"the image {name}"))
    python = re.search(r"(?:^|/)python:(\d\.\d+)|uv:.*python(\d\.\d+)", image)
    if python:
        spec.python = python[1] or python[2]
    else:
        spec.pins += _framework_pins(image, where)
    return spec


def _framework_pins(image: str, where: Location) -> list[Pin]:
    """Returns the packages that a framework's image is known to hold."""
    torch = re.search(r"pytorch/pytorch:(\d+(?:\.\d+){1,2})-cuda(\d+)\.(\d)", image)
    if torch:
        return _torch_pins(torch[1], f"cu{torch[2]}{torch[3]}", where)
    if "tensorflow/tensorflow:" in image and "custom-op" in image:
        return []  # these hold the tools that build TensorFlow's extensions, and no TensorFlow
    tensorflow = re.search(r"tensorflow/tensorflow:(\d+\.\d+\.\d+)(.*-gpu)?", image)
    if tensorflow:
        version = tensorflow[1]
        name = _tensorflow_name(version, has_gpu=bool(tensorflow[2]))
        return [Pin(name, f"=={version}", location=where, variant="image", in_image=True)]
    framework = re.search(r"(?:nvidia|rocm|pytorch|tensorflow)/(?:py)?(torch|jax|tensorflow)\b", image)
    if framework:
        # The image has its own build, which the tag does not name.
        return [Pin(framework[1], location=where, url=True, in_image=True)]
    return []


def _torch_pins(version: str, variant: str, where: Location) -> list[Pin]:
    pins = [Pin("torch", f"=={version}", location=where, variant=variant, in_image=True)]
    for torch_versions, (package, specifier) in _BESIDE_TORCH.items():
        if covers(torch_versions, version):
            pins.append(Pin(package, specifier, location=where, in_image=True))
    return pins


def _tensorflow_name(version: str, *, has_gpu: bool) -> str:
    if not has_gpu:
        return "tensorflow-cpu"
    if version.startswith(("1.", "2.0.")):
        return "tensorflow-gpu"
    return "tensorflow"


def _python_beside_framework(image: str) -> str | None:
    found = re.match(r"(?:docker\.io/)?([^:]+):(\d+(?:\.\d+)+)", image)
    if not found:
        return None
    repository, version = found.groups()
    for row in table(ImagePython):
        if row.image == repository and covers(row.tags, version):
            return row.python
    return None


def system_python(image: str) -> str | None:
    """Returns the Python that apt installs as python3 in that image."""
    for pattern, python in _SYSTEM_PYTHONS.items():
        if re.search(pattern, image.lower()):
            return python
    return None
