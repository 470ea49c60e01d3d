"""Everything that was read from a machine and an environment. Rules see this and nothing else.

Snapshots are stored: give each new field a default, and never change what an old one means.
"""

from dataclasses import dataclass, field
from typing import Literal

from rldoctor.model.failure import Ending, Failure, MissingName, Run
from rldoctor.model.project import Project

FRAMEWORKS = ("torch", "jax", "tensorflow")
CUDA_HEADERS = ("cuda_runtime.h", "cublas_v2.h", "cusparse.h", "cusolverDn.h")  # torch's own headers include these
Hosted = Literal["colab", "kaggle"]
Origin = Literal["working folder", "checkout", "PYTHONPATH", "user site", "distribution"]
FaultKind = Literal["missing", "version", "symbol", "architecture", "corrupt"]
Status = int | Literal["absent", "hung", "crashed", "unasked"]
Accelerator = Literal["cuda", "cpu", "rocm", "xpu", "metal", "unknown"]


@dataclass
class Interpreter:
    executable: str
    version: str
    platform: str  # as sys.platform
    prefix: str = ""
    base_prefix: str = ""
    kind: Literal["venv", "conda", "system", "described"] = "system"
    markers: dict[str, str] = field(default_factory=dict)
    path: list[str] = field(default_factory=list)
    site: list[str] = field(default_factory=list)  # where packages are installed: purelib, then platlib
    scripts: str = ""
    data: str = ""
    stdlib: str = ""
    user_site: str | None = None
    extension_suffixes: list[str] = field(default_factory=list)
    externally_managed: bool = False
    startup_fault: str | None = None  # it starts only without the PYTHON* variables

    @property
    def windows(self) -> bool:
        return self.platform == "win32"

    @property
    def linux_on_arm(self) -> bool:
        return self.platform == "linux" and self.markers.get("platform_machine") == "aarch64"

    @property
    def minor(self) -> str:
        return ".".join(self.version.split(".")[:2])


@dataclass
class PciDevice:
    address: str
    vendor: str  # nvidia, amd, intel or apple
    driver: str | None


@dataclass
class Host:
    system: str = ""
    package_manager: str | None = None
    container: bool = False
    wsl: bool = False
    hosted: Hosted | None = None
    cards: list[PciDevice] = field(default_factory=list)
    kernel_module: str | None = None  # the version of NVIDIA's, if it is loaded
    module_installed: bool = False  # for the running kernel
    secure_boot: bool = False
    denied_devices: list[str] = field(default_factory=list)
    pip: str | None = None  # the first on PATH, if the target is the `python` there
    pip_interpreter: str | None = None


@dataclass
class Gpu:
    name: str
    sm: int | None = None  # compute capability 7.5 is 75
    uuid: str | None = None
    memory: int | None = None
    mig: bool = False
    mig_instances: int = 0


@dataclass
class Driver:
    """A status is the library's own return code, or why there is none."""

    nvml: Status = "absent"
    cuda: Status = "absent"
    version: str | None = None
    cuda_version: str | None = None  # the newest that the libcuda in use supports
    library: str | None = None
    gpus: list[Gpu] = field(default_factory=list)
    visible: list[str] = field(default_factory=list)  # UUIDs of the cards that CUDA offers


@dataclass
class Damage:
    missing: list[str] = field(default_factory=list)  # a sample
    missing_count: int = 0
    truncated: list[str] = field(default_factory=list)
    modified: list[str] = field(default_factory=list)
    loses_code: bool = False


@dataclass
class Distribution:
    name: str  # normalised
    version: str
    location: str = ""  # the folder on sys.path
    metadata: str = ""
    installer: str = ""
    requires: list[str] = field(default_factory=list)
    requires_python: str = ""
    modules: list[str] = field(default_factory=list)
    from_index: bool = True  # not editable, and not from a URL or folder
    editable: bool = False  # from a folder or a repository
    unreadable: str | None = None
    damage: Damage | None = None
    foreign_extensions: list[str] = field(default_factory=list)  # built for another Python
    numpy_abi: Literal[1, 2] | None = None
    numpy_evidence: str = ""
    protobuf_needs: str | None = None  # a version specifier, from its generated code
    protobuf_evidence: str = ""
    origin: str = ""  # the URL that it was installed from, if no index chose it
    assumed: bool = False  # on a described machine: nothing pins it, so its version is a guess

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


@dataclass
class Overlap:
    """Distributions that claim the same paths with different contents. Lists run in step."""

    names: list[str]
    versions: list[str]
    on_disk: list[int]  # how many of the disputed files are each one's
    disputed: int
    sample: str
    binary: bool


@dataclass
class Shadow:
    module: str
    path: str
    origin: Origin
    victim: str | None  # None for the standard library
    owner: str | None = None


@dataclass(kw_only=True)
class LoadFault:
    kind: FaultKind
    distribution: str = ""
    module: str = ""
    needed_by: str
    library: str
    essential: bool = False  # the package's own import is thought to need this module
    path: str | None = None
    via: str | None = None
    owner: str | None = None
    details: list[str] = field(default_factory=list)
    better_copy: str | None = None
    gpu_only: bool = False  # in a library that is loaded only to use a GPU


@dataclass
class CudaLibrary:
    library: str  # such as cudnn
    file: str  # the name that the build asks for
    path: str | None = None
    via: str | None = None
    owner: str | None = None
    true_name: str | None = None  # what the file calls itself; empty if it is no such library at all
    version: str | None = None
    stray: bool = False  # in the environment, but owned by no distribution
    elsewhere: list[str] = field(default_factory=list)  # the right file, out of the loader's reach
    other_versions: list[str] = field(default_factory=list)


@dataclass
class Build:
    framework: str
    distribution: str
    version: str
    accelerator: Accelerator
    cuda: str | None = None
    cudnn: str | None = None
    kernels: list[str] = field(default_factory=list)  # sm_75 is machine code, compute_75 is PTX
    libraries: list[CudaLibrary] = field(default_factory=list)
    lacks_compiler: bool = False  # it compiles kernels as it runs, and finds no ptxas
    minimum_jaxlib: str | None = None
    evidence: str = ""
    cxx11_abi: bool | None = None  # which std::string torch was compiled with; read only if it has extensions

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"


@dataclass
class Extension:
    """A distribution whose compiled code is linked to torch, or is chosen by torch's CUDA."""

    distribution: str
    file: str = ""  # one that cannot load
    missing_libraries: list[str] = field(default_factory=list)  # of torch's, or another CUDA's runtime
    missing_symbols: list[str] = field(default_factory=list)  # a sample of those that torch lacks
    cuda: list[str] = field(default_factory=list)  # the releases that it compares with torch's
    kernels: list[str] = field(default_factory=list)
    links_cuda: bool = False  # its build needs CUDA's headers, even if it has no kernels of its own


@dataclass
class Rendering:
    """One attempt to draw a frame."""

    library: str  # the distribution that drew
    way: str  # egl, osmesa, glfw, sdl, opengl or vulkan
    works: bool = False
    device: str = ""  # as OpenGL or Vulkan names it, such as llvmpipe
    error: str = ""
    driver_error: str = ""  # why the loader refuses Mesa's driver in that process, if it does

    @property
    def is_software(self) -> bool:
        return any(name in self.device.lower() for name in ("llvmpipe", "softpipe", "swrast", "software"))


@dataclass
class CudaToolkit:
    home: str
    cuda: str
    in_use: bool = False  # torch would take it, as the variables are now
    cards: list[int] = field(default_factory=list)  # those that its nvcc compiles for, if it says
    newest_gcc: int | None = None
    headers: dict[str, str] = field(default_factory=dict)  # the folder of each of CUDA_HEADERS that it has
    links_runtime: bool = True  # it has a libcudart.so for the linker


@dataclass
class Toolchain:
    toolkits: list[CudaToolkit] = field(default_factory=list)
    compiler: str | None = None
    gcc: int | None = None  # its major release, if the compiler is gcc
    python_headers: bool = True
    wheel_headers: dict[str, str] = field(default_factory=dict)  # as a toolkit's, in NVIDIA's wheels
    free_memory: int = 0  # in bytes
    cores: int = 1


@dataclass
class CondaPackage:
    name: str
    version: str
    channel: str = ""
    distribution: str | None = None


@dataclass
class Probe:
    """What happened when a distribution was imported and used."""

    distribution: str
    module: str
    outcome: Ending
    stage: str = "import"
    error: str = ""
    output: str = ""
    blamed: list[str] = field(default_factory=list)  # the distributions in the traceback, innermost first
    gpu: bool | None = None
    known: bool = True  # it has a row in matrices/libraries.csv
    failure: Failure | None = None
    starved: bool = False  # it ran out of time on a machine that was too busy to run it
    wrong_numbers: bool = False  # it ran with no error, and its result was wrong

    @property
    def failed(self) -> bool:
        return self.outcome in ("raised", "crashed", "hung")


@dataclass
class Kernel:
    """The notebook or script that called the Python API."""

    loaded: dict[str, str] = field(default_factory=dict)  # the version in memory of each distribution
    frameworks_on_gpu: list[str] = field(default_factory=list)


@dataclass
class Snapshot:
    interpreter: Interpreter
    live: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    host: Host = field(default_factory=Host)
    driver: Driver = field(default_factory=Driver)
    distributions: list[Distribution] = field(default_factory=list)  # in the order of sys.path
    conda: list[CondaPackage] = field(default_factory=list)
    overlaps: list[Overlap] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    shadows: list[Shadow] = field(default_factory=list)
    load_faults: list[LoadFault] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
    extensions: list[Extension] = field(default_factory=list)
    toolchain: Toolchain | None = None  # read only if something may have to be compiled
    atari_roms: dict[str, int] = field(default_factory=dict)
    probes: list[Probe] = field(default_factory=list)
    unprobed: list[str] = field(default_factory=list)  # distributions that were past the limit on probes
    missing_names: list[MissingName] = field(default_factory=list)
    renderings: list[Rendering] = field(default_factory=list)
    saved_variables: dict[str, str] = field(default_factory=dict)  # that `fix` has set for this environment
    run: Run | None = None
    project: Project | None = None
    kernel: Kernel | None = None
    unfinished_repair: bool = False
    gaps: list[str] = field(default_factory=list)  # what could not be read

    def build_of(self, framework: str) -> Build | None:
        for build in self.builds:
            if build.framework == framework:
                return build
        return None

    @property
    def versions(self) -> dict[str, str]:
        """Each distribution's version. Of two copies, the one that is first on the path counts."""
        return {each.name: each.version for each in reversed(self.distributions)}
