"""TensorFlow. Each release has one GPU build, under a name that depends on the release and the system."""

import re

from rldoctor.base.text.reading import peek
from rldoctor.hardware.catalogue import fits, has_python, ptx_fault, tensorflow_row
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
        path = next(filter(peek, files.paths_ending("python/platform/build_info.py")), "")
        info = peek(path) if path else ""
        build = Build("tensorflow", files.facts.name, files.facts.version, "unknown", evidence=path)
        if assigned("is_rocm_build", info) == "True":
            build.accelerator = "rocm"
        elif "tensorflow-metal" in installation.present:
            build.accelerator = "metal"
        elif flag := assigned("is_cuda_build", info):
            build.accelerator = "cuda" if flag == "True" else "cpu"
        return _read_cuda(build, info, installation) if build.accelerator == "cuda" else Linkage(build, files.facts)

    def forecast(self, distribution: Distribution, order: Order, snapshot: Snapshot) -> Build:
        build = Build("tensorflow", distribution.name, distribution.version, "unknown")
        row = tensorflow_row(build.version)
        if row and order.variant != "conda" and not snapshot.interpreter.linux_on_arm:
            with_gpu = gpu_distribution(row, snapshot.interpreter)
            if with_gpu and build.distribution in (with_gpu, "tensorflow-gpu"):
                build.accelerator, build.kernels = "cuda", list(row.kernels)
                build.cuda, build.cudnn = row.cuda, row.cudnn
            else:
                build.accelerator = "cpu"
        return build

    def replacement(self, build: Build, setting: Setting) -> Fix | None:
        rows = _fitting(build, setting)
        if build.accelerator == "cuda":
            rows = [row for row in rows if row.kernels and not _is_release_of(row, build)]
        note = ""
        if setting.python.windows and numbers(build.version) >= _FIRST_WITHOUT_WINDOWS_GPU:
            note = "; TensorFlow has no GPU build for native Windows after 2.10, so later ones need WSL2"
        if rows:
            way = _way(rows[0], build, setting)
            return repair(way.summary + note, way.remedy)
        if note:
            return advice(f"use Python 3.10 with tensorflow<2.11{note}")
        known_to_fail = any(ptx_fault("tensorflow", build.version, sm) for sm in setting.capabilities)
        return advice(_ELSEWHERE) if known_to_fail or setting.python.linux_on_arm else None

    def releases_for_cudnn(self, build: Build, setting: Setting, cuda: str, cudnn_range: str) -> list[Way]:
        rows = [
            row for row in _fitting(build, setting) if _takes(row, cuda, cudnn_range) and not _is_release_of(row, build)
        ]
        # Without the extra, whose exact pins no other framework's would meet.
        return [_way(row, build, setting, with_wheels=False) for row in rows[:1]]

    def wheels_extra(self, build: Build) -> tuple[str, str]:
        return build.distribution, "and-cuda"

    def release_for_toolkit(self, build: Build, setting: Setting, runtimes: set[str]) -> Way | None:
        for row in _fitting(build, setting):
            runtime = cuda_files(row.cuda, row.cudnn)["cudart"]
            if (runtime.windows_file if setting.python.windows else runtime.linux_file) in runtimes:
                remedy = _way(row, build, setting).remedy
                return Way(f"move to {remedy.require[0]}, which fits the CUDA {row.cuda} here", remedy)
        return None


def gpu_distribution(row: TensorFlowBuild, python: Interpreter) -> str:
    """Name the distribution that holds that release's GPU build. The name is empty where the table knows none."""
    if python.linux_on_arm:
        return ""
    return row.windows_gpu_distribution if python.windows else row.linux_gpu_distribution


def _read_cuda(build: Build, info: str, installation: Installation) -> Linkage:
    files, row = installation.present["tensorflow"], tensorflow_row(build.version)
    config, header = _text(files, "/cuda_config.h"), _text(files, "/cudnn_version.h")
    # Windows builds give versions in the form "64_112", and have named the wrong DLLs.
    stated = [assigned("cuda_version", info), assigned("TF_CUDA_VERSION", config), row and row.cuda]
    build.cuda = next((minor_release(each) for each in stated if each and "." in each), None)
    major, minor = assigned("CUDNN_MAJOR", header), assigned("CUDNN_MINOR", header)
    if major and minor:
        build.cudnn = f"{major}.{minor}"
    else:
        build.cudnn = row.cudnn if row else lowest_cudnn(files.facts)
    build.kernels = re.findall(r"\b(?:sm|compute)_\d+", info) or installation.kernels(
        files.binary("libtensorflow_cc.so"), files.binary("_pywrap_tensorflow_internal")
    )
    if not build.kernels and row and tables_describe(files.facts):
        build.kernels = list(row.kernels)
    libraries = (*LOADED_BY_NAME, "curand") if numbers(build.version) < _FIRST_WITHOUT_CURAND else LOADED_BY_NAME
    sonames = {name: version for name in libraries if (version := assigned(f"TF_{name.upper()}_VERSION", config))}
    caller = files.binary("libtensorflow_framework.so", "_pywrap_tensorflow_internal")
    return Linkage(build, files.facts, caller, libraries, sonames=sonames)


def _text(files: Files, ending: str) -> str:
    return next(filter(None, map(peek, files.paths_ending(ending))), "")


def _is_release_of(row: TensorFlowBuild, build: Build) -> bool:
    return numbers(row.release)[:2] == numbers(build.version)[:2]


def _takes(row: TensorFlowBuild, cuda: str, cudnn_range: str) -> bool:
    return cudnn.major(row.cuda) == cudnn.major(cuda) and can_both_hold(cudnn.accepted(row.cudnn), cudnn_range)


def _fitting(build: Build, setting: Setting) -> list[TensorFlowBuild]:
    """List the GPU builds of the same major release that suit the machine, nearest first."""
    python, cards = setting.python, setting.capabilities
    major, minor = (*numbers(build.version), 0, 0)[:2]
    rows = [
        row
        for row in table(TensorFlowBuild)
        if gpu_distribution(row, python) and numbers(row.release)[0] == major and has_python(row, python.version)
        if fits(row.cuda, row.kernels, setting.driver, cards if row.kernels else [], windows=python.windows)
        if not any(ptx_fault("tensorflow", row.release, sm, or_later=True) for sm in cards)
    ]
    return sorted(rows, key=lambda row: abs(numbers(row.release)[1] - minor))


def _way(row: TensorFlowBuild, build: Build, setting: Setting, *, with_wheels: bool = True) -> Way:
    keeps_its_name = build.distribution == "tensorflow-gpu" and numbers(row.release) < _FIRST_WITHOUT_GPU_NAME
    name = build.distribution if keeps_its_name else gpu_distribution(row, setting.python)
    same = _is_release_of(row, build)
    extra = "[and-cuda]" if with_wheels and numbers(row.release) >= _FIRST_WITH_EXTRA else ""
    wanted = f"{name}{extra}=={build.version if same else row.release}"
    remedy = Remedy(
        require=(wanted, *(cudnn.limit(row.cuda, setting.capabilities) if extra else ())),
        remove=(build.distribution,) if name != build.distribution else (),
        option=None if same else f"{name}=={row.release}",  # the user's code may not run on another release
    )
    return Way(f"install {wanted}", remedy)
