"""Faults that belong to a container image or a compose service."""

import re
from collections.abc import Iterator

from rldoctor.diagnose.preinstall.forecast import Forecast
from rldoctor.hardware.catalogue import driver_runs, lowest_driver
from rldoctor.installers.recipes import OPENCV_PACKAGES
from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, advice
from rldoctor.model.snapshot import Build, Driver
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
_NOT_FOR_DATA_CENTERS = re.compile(r"geforce|[gr]tx|titan", re.IGNORECASE)
_LEAST_SHARED_MEMORY = 1 << 30


def image_cuda(image: Image) -> str | None:
    found = re.search(r"cuda[:-]?(\d+\.\d+)", image.name.lower())
    return found[1] if found else None


def vet_image(image: Image, system_packages: set[str], predicted: Forecast) -> Iterator[Finding]:
    snapshot = predicted.snapshot
    cuda = image_cuda(image)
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
    yield from _opencv_without_opengl(image, system_packages, predicted)


def _opencv_without_opengl(image: Image, system_packages: set[str], predicted: Forecast) -> Iterator[Finding]:
    for distribution in predicted.snapshot.distributions:
        name = distribution.name
        has_windows = name.startswith("opencv") and not name.endswith("headless")
        if has_windows and _WITHOUT_OPENGL.search(image.name.lower()) and not system_packages & _BRING_OPENGL:
            yield Finding(
                "error",
                "OpenCV will not import in this image",
                f"{name} links to libGL.so.1, which {image.name} does not have.",
                advice(
                    f"use {name}-headless, or install the libraries",
                    f"apt-get install -y {' '.join(OPENCV_PACKAGES)}",
                ),
                packages=(name,),
                id="missing-system-library",
                location=predicted.location((name,)),
            )


def _first_card_matching(pattern: re.Pattern[str], driver: Driver) -> str | None:
    for gpu in driver.gpus:
        if pattern.search(gpu.name):
            return gpu.name
    return None


def _refused_at_start(image: Image, cuda: str, driver: Driver) -> Iterator[Finding]:
    """Warn of an image whose NVIDIA_REQUIRE_CUDA refuses the driver.

    It excuses some older drivers, but from CUDA 12.6 on never for a GeForce card.
    """
    card = _first_card_matching(_GEFORCE, driver)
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


def _monthly_cuda(image: Image) -> str | None:
    """Return the least CUDA that one of NVIDIA's monthly images has, going by the month in its tag."""
    month = re.match(r"nvcr\.io/nvidia/(?:pytorch|jax|tensorflow):(\d\d\.\d\d)", image.name.lower())
    if not month:
        return None
    for first_month, cuda in _FIRST_MONTH_OF_CUDA.items():
        if month[1] >= first_month:
            return cuda
    return None


def _monthly_image(image: Image, driver: Driver) -> Iterator[Finding]:
    """Report one of NVIDIA's images of the frameworks that is too new for the driver.

    They bring a newer libcuda along, but only data-center cards may use it.
    """
    cuda = _monthly_cuda(image)
    card = _first_card_matching(_NOT_FOR_DATA_CENTERS, driver)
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
    """Report each framework that needs CUDA libraries from the image, and would not find the right ones."""
    for build in predicted.snapshot.builds:
        if not build.cuda or not _needs_images_libraries(build, predicted):
            continue
        width = 1 if numbers(build.cuda)[0] >= 11 else 2  # before CUDA 11, the minor release must match too
        is_wrong_cuda = cuda and numbers(cuda)[:width] != numbers(build.cuda)[:width]
        if not is_wrong_cuda and not _lacks_cudnn(image, system_packages, cuda, predicted.snapshot.driver):
            continue
        if is_wrong_cuda:
            has = f"has CUDA {cuda}"
        elif cuda:
            has = f"has CUDA {cuda} and no cuDNN"
        else:
            has = "has neither"
        cure = f"use a cudnn image of nvidia/cuda {build.cuda}"
        if build.framework == "tensorflow" and numbers(build.version) >= (2, 15):
            cure += ", or install tensorflow[and-cuda]"
        yield Finding(
            "error" if is_wrong_cuda else "warning",
            f"The base image lacks {build.framework}'s CUDA libraries",
            f"{build} needs CUDA {build.cuda} and cuDNN {build.cudnn}, and {image.name} {has}.",
            advice(cure),
            packages=(build.distribution,),
            id="base-image-mismatch",
            location=image.location,
        )


def _needs_images_libraries(build: Build, predicted: Forecast) -> bool:
    """Tell whether a build relies on the image for CUDA.

    torch brings its own libraries. TensorFlow without its extra, and jax with a local one, need the image's.
    """
    pin = predicted.pins[build.distribution]
    if build.framework == "torch" or pin.variant == "image":
        return False
    if any(name.startswith("nvidia-cudnn") for name in predicted.pins):
        return False
    if build.framework == "jax":
        return any("local" in extra for extra in pin.extras)
    return "and-cuda" not in pin.extras


def _lacks_cudnn(image: Image, system_packages: set[str], cuda: str | None, driver: Driver) -> bool:
    if any("cudnn" in package for package in system_packages):
        return False
    if cuda:
        return "nvidia/cuda" in image.name and "cudnn" not in image.name
    return bool(driver.gpus and re.match(r"(python|ubuntu|debian)\b", image.name))


def vet_service(service: Service, predicted: Forecast) -> Iterator[Finding]:
    image = service.spec.image
    snapshot = predicted.snapshot
    made_for_gpu = image and (image_cuda(image) or re.search(r"-gpu\b|nvcr\.io", image.name))
    could_use_gpu = snapshot.driver.gpus and any(build.accelerator == "cuda" for build in snapshot.builds)
    if not service.has_gpu and (made_for_gpu or could_use_gpu):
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
