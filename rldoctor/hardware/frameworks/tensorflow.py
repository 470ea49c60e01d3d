"""TensorFlow. Each release has one GPU build, under a name that depends on the release and the system."""

import re

from rldoctor.base.text.reading import peek
from rldoctor.hardware.catalogue import has_python, ptx_fault, tensorflow_row
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.base import Files, Framework, Installation, Linkage, Order, Setting, Way
from rldoctor.hardware.frameworks.reading import LOADED_BY_NAME, assigned, lowest_cudnn, minor_release
from rldoctor.matrices.lookup import cuda_files, numbers
from rldoctor.matrices.tables import TensorFlowBuild, table
from rldoctor.model.conflicts import can_both_hold
from rldoctor.model.evidence import tables_describe
from rldoctor.model.findings import Fix, Remedy, advice, repair
from rldoctor.model.snapshot import Build, Distribution, Interpreter, Snapshot

# On some platforms `tensorflow` is an empty package that requires one of these.
BEHIND_THE_NAME = ("tensorflow-intel", "tensorflow-macos", "tensorflow-cpu-aws", "tensorflow-aarch64")
_FIRST_WITH_EXTRA = (2, 15)
_FIRST_WITHOUT_WINDOWS_GPU = (2, 11)
_FIRST_WITHOUT_GPU_NAME = (2, 12)
_FIRST_WITHOUT_CURAND = (2, 13)
_ELSEWHERE = "use NVIDIA's TensorFlow container, or build TensorFlow from source for this card"


class TensorFlow(Framework):
    name = "tensorflow"

    def read(self, installation: Installation) -> Linkage:
        files = installation.present["tensorflow"]
        path, info = _first_with_text(files, "python/platform/build_info.py")
        build = Build("tensorflow", files.facts.name, files.facts.version, "unknown", evidence=path)
        if assigned("is_rocm_build", info) == "True":
            build.accelerator = "rocm"
        elif "tensorflow-metal" in installation.present:
            build.accelerator = "metal"
        elif flag := assigned("is_cuda_build", info):
            build.accelerator = "cuda" if flag == "True" else "cpu"
        if build.accelerator == "cuda":
            return _read_cuda(build, info, installation)
        return Linkage(build, files.facts)

    def forecast(self, distribution: Distribution, order: Order, snapshot: Snapshot) -> Build:
        build = Build("tensorflow", distribution.name, distribution.version, "unknown")
        row = tensorflow_row(build.version)
        if row and order.variant != "conda" and not snapshot.interpreter.linux_on_arm:
            with_gpu = gpu_distribution(row, snapshot.interpreter)
            if with_gpu and build.distribution in (with_gpu, "tensorflow-gpu"):
                build.accelerator = "cuda"
                build.kernels = list(row.kernels)
                build.cuda = row.cuda
                build.cudnn = row.cudnn
            else:
                build.accelerator = "cpu"
        return build

    def published(self, build: Build, setting: Setting) -> list[Build]:
        """List only the builds of the same major release, since code for TensorFlow 1 does not run on 2."""
        major, minor = (*numbers(build.version), 0, 0)[:2]
        builds = []
        for row in sorted(table(TensorFlowBuild), key=lambda row: abs(numbers(row.release)[1] - minor)):
            name = gpu_distribution(row, setting.python)
            if not name or numbers(row.release)[0] != major or not has_python(row, setting.python.version):
                continue
            if build.distribution == "tensorflow-gpu" and numbers(row.release) < _FIRST_WITHOUT_GPU_NAME:
                name = build.distribution
            version = build.version if numbers(row.release)[1] == minor else row.release
            builds.append(Build("tensorflow", name, version, "cuda", row.cuda, row.cudnn, list(row.kernels)))
        return builds

    def way_to(self, wanted: Build, build: Build, setting: Setting) -> Way:
        return _way(wanted, build, setting, with_wheels=numbers(wanted.version) >= _FIRST_WITH_EXTRA)

    def replacement(self, build: Build, setting: Setting, fitting: list[Build]) -> Fix | None:
        if build.accelerator == "cuda":
            fitting = [wanted for wanted in fitting if wanted.kernels and wanted.version != build.version]
        note = ""
        if setting.python.windows and numbers(build.version) >= _FIRST_WITHOUT_WINDOWS_GPU:
            note = "; TensorFlow has no GPU build for native Windows after 2.10, so later ones need WSL2"
        if fitting:
            way = self.way_to(fitting[0], build, setting)
            return repair(way.summary + note, way.remedy)
        if note:
            return advice(f"use Python 3.10 with tensorflow<2.11{note}")
        known_to_fail = any(ptx_fault("tensorflow", build.version, sm) for sm in setting.capabilities)
        if known_to_fail or setting.python.linux_on_arm:
            return advice(_ELSEWHERE)
        return None

    def releases_for_cudnn(self, build: Build, setting: Setting, fitting: list[Build], cudnn_range: str) -> list[Way]:
        for wanted in fitting:
            if wanted.version != build.version and can_both_hold(cudnn.accepted(wanted.cudnn or ""), cudnn_range):
                # Without the extra, whose exact pins no other framework's would meet.
                return [_way(wanted, build, setting, with_wheels=False)]
        return []

    def wheels_extra(self, build: Build) -> tuple[str, str]:
        return build.distribution, "and-cuda"

    def release_for_toolkit(
        self, build: Build, setting: Setting, fitting: list[Build], runtimes: set[str]
    ) -> Way | None:
        for wanted in fitting:
            runtime = cuda_files(wanted.cuda or "", wanted.cudnn)["cudart"]
            runtime_file = runtime.windows_file if setting.python.windows else runtime.linux_file
            if runtime_file in runtimes:
                remedy = self.way_to(wanted, build, setting).remedy
                return Way(f"move to {remedy.require[0]}, which fits the CUDA {wanted.cuda} here", remedy)
        return None


def gpu_distribution(row: TensorFlowBuild, python: Interpreter) -> str:
    """Name the distribution that holds that release's GPU build. The name is empty where the table knows none."""
    if python.linux_on_arm:
        return ""
    return row.windows_gpu_distribution if python.windows else row.linux_gpu_distribution


def _read_cuda(build: Build, info: str, installation: Installation) -> Linkage:
    files = installation.present["tensorflow"]
    row = tensorflow_row(build.version)
    _, config = _first_with_text(files, "/cuda_config.h")
    build.cuda = _cuda_version(info, config, row)
    build.cudnn = _cudnn_version(files, row)
    build.kernels = re.findall(r"\b(?:sm|compute)_\d+", info) or installation.kernels(
        files.binary("libtensorflow_cc.so"), files.binary("_pywrap_tensorflow_internal")
    )
    if not build.kernels and row and tables_describe(files.facts):
        build.kernels = list(row.kernels)
    libraries = (*LOADED_BY_NAME, "curand") if numbers(build.version) < _FIRST_WITHOUT_CURAND else LOADED_BY_NAME
    sonames = {}
    for name in libraries:
        version = assigned(f"TF_{name.upper()}_VERSION", config)
        if version:
            sonames[name] = version
    caller = files.binary("libtensorflow_framework.so", "_pywrap_tensorflow_internal")
    return Linkage(build, files.facts, caller, libraries, sonames=sonames)


def _cuda_version(info: str, config: str, row: TensorFlowBuild | None) -> str | None:
    # Windows builds give versions in the form "64_112", and have named the wrong DLLs.
    stated = [assigned("cuda_version", info), assigned("TF_CUDA_VERSION", config)]
    if row:
        stated.append(row.cuda)
    for version in stated:
        if version and "." in version:
            return minor_release(version)
    return None


def _cudnn_version(files: Files, row: TensorFlowBuild | None) -> str | None:
    _, header = _first_with_text(files, "/cudnn_version.h")
    major = assigned("CUDNN_MAJOR", header)
    minor = assigned("CUDNN_MINOR", header)
    if major and minor:
        return f"{major}.{minor}"
    if row:
        return row.cudnn
    return lowest_cudnn(files.facts)


def _first_with_text(files: Files, ending: str) -> tuple[str, str]:
    """Return the path and the text of the first file with that ending that has any. Both are empty if none has."""
    for path in files.paths_ending(ending):
        text = peek(path)
        if text:
            return path, text
    return "", ""


def _way(wanted: Build, build: Build, setting: Setting, *, with_wheels: bool) -> Way:
    name = wanted.distribution
    if with_wheels:
        requirement = f"{name}[and-cuda]=={wanted.version}"
        limits = cudnn.limit(wanted.cuda or "", setting.capabilities)
    else:
        requirement = f"{name}=={wanted.version}"
        limits = ()
    remedy = Remedy(
        require=(requirement, *limits),
        remove=(build.distribution,) if name != build.distribution else (),
        # The user's code may not run on another release, so that is their choice.
        option=None if wanted.version == build.version else f"{name}=={wanted.version}",
    )
    return Way(f"install {requirement}", remedy)
