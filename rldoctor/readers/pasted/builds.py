"""Which build of each framework a report shows. What it states outranks a version's tag, and that outranks a table."""

import re
from dataclasses import replace

from rldoctor.hardware.frameworks import BY_NAME, cudnn
from rldoctor.hardware.frameworks.base import Order
from rldoctor.hardware.frameworks.jax import plugin_majors
from rldoctor.matrices.lookup import cuda_files, family, numbers
from rldoctor.model.snapshot import FRAMEWORKS, Build, CudaLibrary, Distribution, Snapshot
from rldoctor.readers.pasted.facts import Facts, Package, StatedBuild

_UNKNOWN, _CPU = StatedBuild("unknown"), StatedBuild("cpu")
_ONE_TENSORFLOW = (2, 1)  # from this release on, `tensorflow` is the same build as `tensorflow-gpu`


def described_builds(facts: Facts, machine: Snapshot) -> list[Build]:
    return [_build(name, facts, machine) for name in map(facts.find, FRAMEWORKS) if name]


def _build(name: str, facts: Facts, machine: Snapshot) -> Build:
    framework, package = family(name), facts.packages[name]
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
    """The tables know the makers' own releases. Nightlies, source builds and conda-forge's differ from those."""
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
        return StatedBuild("cuda", ".".join(filter(None, run_together.groups())))
    if "rocm" in label:
        return StatedBuild("rocm")
    if "xpu" in label:
        return StatedBuild("xpu")
    return _CPU if re.search(r"cpu|^(mkl|eigen)_", label) else None


def _torch(name: str, facts: Facts, machine: Snapshot) -> StatedBuild:
    """A version with no tag may be PyPI's build or conda's. Only PyPI's brings NVIDIA's wheels with it."""
    cuda = _published(name, facts, machine, Order()).cuda
    runtimes = (each.version for wheel, each in facts.packages.items() if wheel.startswith("nvidia-cuda-runtime"))
    from_pypi = cuda and any(numbers(version)[:2] == numbers(cuda) for version in runtimes)
    return StatedBuild("cuda", cuda) if from_pypi else _UNKNOWN


def _jax(name: str, facts: Facts, machine: Snapshot) -> StatedBuild:
    if majors := plugin_majors(facts.packages):
        return StatedBuild("cuda", max(majors))
    if "jaxlib" in facts.packages and (labelled := _labelled(facts.packages["jaxlib"])):
        return labelled
    if any(each.startswith("jax-rocm") for each in facts.packages):
        return StatedBuild("rocm")
    # A plugin's name sorts between these two, so a listing that has both would show it.
    return _CPU if {"jax", "jaxlib"} <= facts.listed else _UNKNOWN


def _tensorflow(name: str, facts: Facts, machine: Snapshot) -> StatedBuild:
    """One name has meant different builds on different platforms, so with none stated they must all agree."""
    names = {each for each in facts.packages if family(each) == "tensorflow"}
    if "tensorflow-intel" in names or names == {"tensorflow-cpu"}:
        return _CPU
    from_pypi = names in ({"tensorflow"}, {"tensorflow-gpu"}) and facts.packages[name].conda_build is None
    if not from_pypi or facts.platform == "darwin":
        return _UNKNOWN
    platforms = [facts.platform] if facts.platform else ["linux", "win32"]
    machines = (replace(machine, interpreter=replace(machine.interpreter, platform=each)) for each in platforms)
    builds = [_published(name, facts, each, Order()) for each in machines]
    if len({build.accelerator for build in builds}) > 1:
        return _UNKNOWN
    # People write "TensorFlow 1.14" for tensorflow-gpu too, so only a listing shows that it is the CPU build.
    if builds[0].accelerator == "cpu" and name not in facts.listed and numbers(builds[0].version) < _ONE_TENSORFLOW:
        return _UNKNOWN
    return StatedBuild(builds[0].accelerator, builds[0].cuda)


def _cudnn(build: Build, facts: Facts) -> list[CudaLibrary]:
    """NVIDIA's wheel is loaded before any other copy, provided that it is of the major release that is asked for."""
    name = cudnn.wheel(build.cuda)
    wheel = facts.packages.get(name)
    if not wheel or (build.cudnn and numbers(build.cudnn)[0] != numbers(wheel.version)[0]):
        return []
    row = cuda_files(build.cuda or "", wheel.version).get("cudnn")
    return [CudaLibrary("cudnn", row.linux_file, path=name, owner=name, version=wheel.version)] if row else []
