"""Which build of each framework a report shows. What it states outranks a version's tag, and that outranks a table."""

import re
from dataclasses import replace

from rldoctor.hardware.frameworks import BY_NAME, cudnn
from rldoctor.hardware.frameworks.base import Order
from rldoctor.hardware.frameworks.jax import plugin_majors
from rldoctor.matrices.lookup import cuda_files, family, numbers
from rldoctor.model.snapshot import FRAMEWORKS, Build, CudaLibrary, Distribution, Snapshot
from rldoctor.readers.pasted.facts import Facts, Package, StatedBuild

_UNKNOWN = StatedBuild("unknown")
_CPU = StatedBuild("cpu")
_ONE_TENSORFLOW = (2, 1)  # from this release on, `tensorflow` is the same build as `tensorflow-gpu`


def described_builds(facts: Facts, machine: Snapshot) -> list[Build]:
    builds = []
    for framework in FRAMEWORKS:
        name = facts.find(framework)
        if name:
            builds.append(_build(name, facts, machine))
    return builds


def _build(name: str, facts: Facts, machine: Snapshot) -> Build:
    framework = family(name)
    package = facts.packages[name]
    infer = {"torch": _torch, "jax": _jax, "tensorflow": _tensorflow}[framework]
    stated = facts.builds.get(framework) or _labelled(package) or infer(name, facts, machine)
    if stated.accelerator == "cpu" and facts.sees_gpu.get(framework):
        stated = _UNKNOWN
    build = Build(framework, name, package.version, stated.accelerator, stated.cuda, stated.cudnn, list(stated.kernels))
    if build.cuda and not build.kernels and _is_published(package, facts):
        order = Order(frozenset([f"cuda{cudnn.major(build.cuda)}"]), variant=f"cu{build.cuda.replace('.', '')}")
        published = _published(name, facts, machine, order)
        if published.cuda == build.cuda:
            build.kernels = published.kernels
            build.cudnn = None if framework == "torch" else published.cudnn  # torch's changes between patch releases
    build.libraries = _cudnn(build, facts)
    return build


def _is_published(package: Package, facts: Facts) -> bool:
    """Tell whether this is one of the makers' own releases, which the tables know.

    Nightlies, source builds and conda-forge's differ from those.
    """
    ordinary = re.fullmatch(r"[\d.]+(\+cu\d+)?", package.version)
    from_maker = package.conda_build is None or package.conda_build.startswith("py")
    return bool(ordinary and from_maker and facts.processor != "ppc64le")


def _published(name: str, facts: Facts, machine: Snapshot, order: Order) -> Build:
    return BY_NAME[family(name)].forecast(Distribution(name, facts.packages[name].version), order, machine)


def _labelled(package: Package) -> StatedBuild | None:
    """Read a tag such as +cu118, or a conda build such as py3.9_cuda11.3_cudnn8_0."""
    label = package.tag or package.conda_build or ""
    if dotted := re.search(r"cuda(\d{1,2}\.\d)", label):
        return StatedBuild("cuda", dotted[1])
    if run_together := re.search(r"(?<![a-z])cu(?:da)?(1\d|[89])(\d)?(?!\d)", label):
        major, minor = run_together.groups()
        return StatedBuild("cuda", f"{major}.{minor}" if minor else major)
    if "rocm" in label:
        return StatedBuild("rocm")
    if "xpu" in label:
        return StatedBuild("xpu")
    if re.search(r"cpu|^(mkl|eigen)_", label):
        return _CPU
    return None


def _torch(name: str, facts: Facts, machine: Snapshot) -> StatedBuild:
    """Infer the build of a torch with no tag, which may be PyPI's or conda's. Only PyPI's brings NVIDIA's wheels."""
    cuda = _published(name, facts, machine, Order()).cuda
    if not cuda:
        return _UNKNOWN
    for wheel, package in facts.packages.items():
        if wheel.startswith("nvidia-cuda-runtime") and numbers(package.version)[:2] == numbers(cuda):
            return StatedBuild("cuda", cuda)
    return _UNKNOWN


def _jax(name: str, facts: Facts, machine: Snapshot) -> StatedBuild:
    if majors := plugin_majors(facts.packages):
        return StatedBuild("cuda", max(majors))
    if "jaxlib" in facts.packages:
        labelled = _labelled(facts.packages["jaxlib"])
        if labelled:
            return labelled
    if any(package.startswith("jax-rocm") for package in facts.packages):
        return StatedBuild("rocm")
    # A plugin's name sorts between these two, so a listing that has both would show it.
    return _CPU if {"jax", "jaxlib"} <= facts.listed else _UNKNOWN


def _tensorflow(name: str, facts: Facts, machine: Snapshot) -> StatedBuild:
    """Infer TensorFlow's build from its name.

    One name has meant different builds on different platforms, so with none stated they must all agree.
    """
    names = {package for package in facts.packages if family(package) == "tensorflow"}
    if "tensorflow-intel" in names or names == {"tensorflow-cpu"}:
        return _CPU
    from_pypi = names in ({"tensorflow"}, {"tensorflow-gpu"}) and facts.packages[name].conda_build is None
    if not from_pypi or facts.platform == "darwin":
        return _UNKNOWN
    platforms = [facts.platform] if facts.platform else ["linux", "win32"]
    builds = []
    for platform in platforms:
        interpreter = replace(machine.interpreter, platform=platform)
        builds.append(_published(name, facts, replace(machine, interpreter=interpreter), Order()))
    if len({build.accelerator for build in builds}) > 1:
        return _UNKNOWN
    # People write "TensorFlow 1.14" for tensorflow-gpu too, so only a listing shows that it is the CPU build.
    if builds[0].accelerator == "cpu" and name not in facts.listed and numbers(builds[0].version) < _ONE_TENSORFLOW:
        return _UNKNOWN
    return StatedBuild(builds[0].accelerator, builds[0].cuda)


def _cudnn(build: Build, facts: Facts) -> list[CudaLibrary]:
    """List the cuDNN that the build loads, if the report shows it.

    NVIDIA's wheel is loaded before any other copy, provided that it is of the major release that is asked for.
    """
    name = cudnn.wheel(build.cuda)
    wheel = facts.packages.get(name)
    if not wheel or (build.cudnn and numbers(build.cudnn)[0] != numbers(wheel.version)[0]):
        return []
    row = cuda_files(build.cuda or "", wheel.version).get("cudnn")
    if not row:
        return []
    return [CudaLibrary("cudnn", row.linux_file, path=name, owner=name, version=wheel.version)]
