"""Faults that belong to a container image or a compose service."""

import re
from collections.abc import Iterator

from rldoctor.diagnose.preinstall.forecast import Forecast
from rldoctor.hardware.catalogue import driver_runs, lowest_driver
from rldoctor.installers.recipes import OPENCV_PACKAGES
from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, advice
from rldoctor.model.snapshot import Driver
from rldoctor.readers.specs.model import Image, Service

_BRING_OPENGL = {
    "libgl1",
    "libgl1-mesa-glx",
    "libgl1-mesa-dev",
    "libgl-dev",
    "ffmpeg",
    "python3-opencv",
    "libopencv-dev",
    "mesa-libGL",
    "libglvnd-glx",
    "freeglut3-dev",
    "xvfb",
}
_WITHOUT_OPENGL = re.compile(r"(^|/)(python|ubuntu|debian|nvidia/cuda|pytorch/pytorch|tensorflow/tensorflow)([:@]|$)")
# Newest first, from https://docs.nvidia.com/deeplearning/frameworks/support-matrix/
_FIRST_MONTH_OF_CUDA = {"25.08": "13.0", "23.01": "12.0"}
_FIRST_STRICT_CUDA = (12, 6)
_GEFORCE = re.compile(r"geforce|[gr]tx ?\d\d[5-9]0", re.IGNORECASE)
_LEAST_SHARED_MEMORY = 1 << 30


def image_cuda(image: Image) -> str | None:
    found = re.search(r"cuda[:-]?(\d+\.\d+)", image.name.lower())
    return found[1] if found else None


def vet_image(image: Image, system_packages: set[str], predicted: Forecast) -> Iterator[Finding]:
    snapshot, cuda = predicted.snapshot, image_cuda(image)
    if cuda and driver_runs(cuda, snapshot.driver, windows=False) is False:
        yield Finding(
            "error",
            "The base image's CUDA is too new for the driver",
            f"{image.name} has CUDA {cuda}, which needs driver {lowest_driver(cuda, windows=False)} or later. "
            f"The host has {snapshot.driver.version}.",
            advice(f"use an image for CUDA {snapshot.driver.cuda_version} or earlier, or upgrade the host's driver"),
            id="base-image-mismatch",
            location=image.location,
        )
    elif cuda:
        yield from _refused_at_start(image, cuda, snapshot.driver)
    yield from _monthly_image(image, snapshot.driver)
    yield from _toolkit_for_frameworks(image, system_packages, cuda, predicted)
    for each in snapshot.distributions:
        has_windows = each.name.startswith("opencv") and not each.name.endswith("headless")
        if has_windows and _WITHOUT_OPENGL.search(image.name.lower()) and not system_packages & _BRING_OPENGL:
            yield Finding(
                "error",
                "OpenCV will not import in this image",
                f"{each.name} links to libGL.so.1, which {image.name} does not have.",
                advice(
                    f"use {each.name}-headless, or install the libraries",
                    f"apt-get install -y {' '.join(OPENCV_PACKAGES)}",
                ),
                packages=(each.name,),
                id="missing-system-library",
                location=predicted.location((each.name,)),
            )


def _refused_at_start(image: Image, cuda: str, driver: Driver) -> Iterator[Finding]:
    """An image's NVIDIA_REQUIRE_CUDA excuses some older drivers, but from CUDA 12.6 on never for a GeForce card."""
    card = next((gpu.name for gpu in driver.gpus if _GEFORCE.search(gpu.name)), None)
    is_strict = "nvidia/cuda:" in image.name and numbers(cuda) >= _FIRST_STRICT_CUDA
    if card and is_strict and driver.cuda_version and numbers(driver.cuda_version) < numbers(cuda):
        yield Finding(
            "warning",
            "The container will refuse to start on this driver",
            f"On the {card}, {image.name} asks for a driver that shows CUDA {cuda}. "
            f"The host has {driver.version}, which shows {driver.cuda_version}.",
            advice(
                f"use an image for CUDA {driver.cuda_version}, upgrade the host's driver, or turn the check off with "
                "NVIDIA_DISABLE_REQUIRE=1"
            ),
            id="base-image-mismatch",
            location=image.location,
        )


def _monthly_image(image: Image, driver: Driver) -> Iterator[Finding]:
    """NVIDIA's images of the frameworks bring a newer libcuda along, but only data-center cards may use it."""
    month = re.match(r"nvcr\.io/nvidia/(?:pytorch|jax|tensorflow):(\d\d\.\d\d)", image.name.lower())
    cuda = month and next((cuda for first, cuda in _FIRST_MONTH_OF_CUDA.items() if month[1] >= first), None)
    card = next((gpu.name for gpu in driver.gpus if re.search(r"geforce|[gr]tx|titan", gpu.name.lower())), None)
    if cuda and card and driver_runs(cuda, driver, windows=False) is False:
        yield Finding(
            "error",
            "The base image's CUDA is too new for the driver",
            f"{image.name} has CUDA {cuda} or later, which on the {card} needs driver "
            f"{lowest_driver(cuda, windows=False)} or later. The host has {driver.version}.",
            advice("use an image of an earlier month, or upgrade the host's driver"),
            id="base-image-mismatch",
            location=image.location,
        )


def _toolkit_for_frameworks(
    image: Image, system_packages: set[str], cuda: str | None, predicted: Forecast
) -> Iterator[Finding]:
    """torch brings its own libraries. TensorFlow without its extra, and jax with a local one, need the image's."""
    for build in predicted.snapshot.builds:
        pin = predicted.pins[build.distribution]
        local = (
            any("local" in extra for extra in pin.extras) if build.framework == "jax" else "and-cuda" not in pin.extras
        )
        if (
            build.framework == "torch"
            or not build.cuda
            or not local
            or pin.variant == "image"
            or any(name.startswith("nvidia-cudnn") for name in predicted.pins)
        ):
            continue
        width = 1 if numbers(build.cuda)[0] >= 11 else 2
        wrong = cuda and numbers(cuda)[:width] != numbers(build.cuda)[:width]
        bare = (
            "nvidia/cuda" in image.name and "cudnn" not in image.name
            if cuda
            else predicted.snapshot.driver.gpus and re.match(r"(python|ubuntu|debian)\b", image.name)
        )
        if wrong or (bare and not any("cudnn" in package for package in system_packages)):
            has = f"has CUDA {cuda}" if cuda else "has neither"
            if cuda and not wrong:
                has += " and no cuDNN"
            has_extra = build.framework == "tensorflow" and numbers(build.version) >= (2, 15)
            own = ", or install tensorflow[and-cuda]" if has_extra else ""
            yield Finding(
                "error" if wrong else "warning",
                f"The base image lacks {build.framework}'s CUDA libraries",
                f"{build} needs CUDA {build.cuda} and cuDNN {build.cudnn}, and {image.name} {has}.",
                advice(f"use a cudnn image of nvidia/cuda {build.cuda}{own}"),
                packages=(build.distribution,),
                id="base-image-mismatch",
                location=image.location,
            )


def vet_service(service: Service, predicted: Forecast) -> Iterator[Finding]:
    image, snapshot = service.spec.image, predicted.snapshot
    made_for_gpu = image and (image_cuda(image) or re.search(r"-gpu\b|nvcr\.io", image.name))
    if not service.has_gpu and (
        made_for_gpu or (snapshot.driver.gpus and any(b.accelerator == "cuda" for b in snapshot.builds))
    ):
        yield Finding(
            "error" if snapshot.driver.gpus else "warning",
            f"The service {service.name} is given no GPU",
            "It is built for CUDA, and reserves no device.",
            advice("add `gpus: all`, or a device with `capabilities: [gpu]` under deploy.resources.reservations"),
            id="gpu-not-passed-in",
            location=service.location,
        )
    shares = {"torch", "ray"} & set(predicted.pins) or (image and re.search("pytorch|rayproject", image.name))
    if shares and service.shared_memory < _LEAST_SHARED_MEMORY:
        yield Finding(
            "warning",
            f"The service {service.name} has little shared memory",
            f"/dev/shm will hold {service.shared_memory / 2**20:,.0f} MB. Worker processes pass data through "
            "it, and die of a bus error when it fills.",
            advice("add `shm_size: 2gb`, or `ipc: host`"),
            id="shared-memory-small",
            location=service.location,
        )
