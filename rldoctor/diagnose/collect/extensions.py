"""What the binaries of other packages take from torch, held against what the installed torch has."""

import os
import re
from collections.abc import Callable

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.collect.distributions import Installed
from rldoctor.hardware.binary import fatbin
from rldoctor.hardware.binary.elf import Elf, gnu_hash
from rldoctor.hardware.binary.image import Image
from rldoctor.hardware.catalogue import variant_cuda
from rldoctor.hardware.frameworks.torch import COMPANIONS
from rldoctor.matrices.lookup import numbers
from rldoctor.model.snapshot import Build, Distribution, Extension

_TORCH_LIBRARY = re.compile(r"lib(c10|torch)(_cpu|_cuda|_cuda_cu|_cuda_cpp|_hip|_python)?\.so")
_TORCH_SYMBOL = re.compile(r"_Z[A-Z]*N?K?(2at|3c10|5torch|6caffe2)|aoti_torch_")
_CUDA_RUNTIME = re.compile(r"libcudart\.so\.(\d+)")
_CUDA_SIDE = ("libc10_cuda.so", "libcudart.so")
_ONE_FOR_EACH_CUDA = re.compile(r"_cuda(\d{3})\.(so|dll)$")
_OLD_ABI_SYMBOL = "_ZN3c105ErrorC2ENS_14SourceLocationESs"  # c10::Error's constructor, with the old std::string
_SAMPLE = 5


class TorchLibraries:
    """The installed torch as a provider of symbols. `can_find` tells whether the loader finds another library."""

    def __init__(
        self, torch: Distribution, build: Build, image: Callable[[str], Image | None], can_find: Callable[[str], bool]
    ) -> None:
        self._folder = os.path.join(torch.location, "torch", "lib")
        self._build = build
        self._image = image
        self._can_find = can_find
        self._present: set[str] = set()
        self._libraries: dict[str, Elf] = {}  # those of them that can be read
        for name in names_in(self._folder):
            if not _TORCH_LIBRARY.fullmatch(name):
                continue
            self._present.add(name)
            library = image(os.path.join(self._folder, name))
            if isinstance(library, Elf):
                self._libraries[name] = library

    @property
    def cxx11_abi(self) -> bool | None:
        c10 = self._libraries.get("libc10.so")
        if not c10:
            return None
        return not c10.mentions(_OLD_ABI_SYMBOL)

    def read(self, installed: Installed, binaries: list[str]) -> Extension | None:
        """Describe the distribution, if any of these files of its own is linked to torch or named for a CUDA."""
        name = installed.facts.name
        cuda = _cuda_releases(installed, binaries)
        linked = self._linked_to_torch(installed, binaries)
        if not linked and not cuda:
            return None
        examined = [self._examine(name, image) for image in linked]
        extension = _first_faulty(examined) or Extension(name)
        extension.cuda = cuda
        kernels: set[str] = set()
        for image in linked:
            kernels.update(fatbin.kernels(image))
        extension.kernels = sorted(kernels)
        extension.links_cuda = any(_links_cuda(image) for image in linked)
        return extension

    def _linked_to_torch(self, installed: Installed, binaries: list[str]) -> list[Elf]:
        # With no libraries to compare, or a damaged one, torch is at fault and not what is linked to it.
        comparable = bool(self._libraries) and self._present == set(self._libraries)
        linked = []
        for path in binaries:
            image = self._image(installed.path(path))
            if comparable and isinstance(image, Elf) and any(map(_TORCH_LIBRARY.fullmatch, image.needed)):
                linked.append(image)
        return linked

    def _examine(self, distribution: str, image: Elf) -> Extension:
        missing = [name for name in image.needed if self._is_missing(name)]
        providers = list(self._libraries.values())
        # Its own other libraries may add to torch's namespaces.
        for name in image.needed:
            beside = self._image(os.path.join(os.path.dirname(image.path), name))
            if isinstance(beside, Elf):
                providers.append(beside)
        undefined = []
        if not missing:
            for symbol, _ in image.imports():
                if _TORCH_SYMBOL.match(symbol) and not _is_defined(symbol, providers):
                    undefined.append(symbol)
        return Extension(distribution, image.path, missing, undefined[:_SAMPLE])

    def _is_missing(self, library: str) -> bool:
        if runtime := _CUDA_RUNTIME.match(library):
            return numbers(runtime[1]) != numbers(self._build.cuda or "")[:1] and not self._can_find(library)
        return bool(_TORCH_LIBRARY.fullmatch(library)) and library not in self._present


def _first_faulty(examined: list[Extension]) -> Extension | None:
    """Return the first faulty file that has no sound counterpart.

    Some packages bring one copy of a file for each torch, and load the one that fits.
    """
    faulty = []
    sound_kinds = set()
    for extension in examined:
        if extension.missing_libraries or extension.missing_symbols:
            faulty.append(extension)
        else:
            sound_kinds.add(_kind_of_file(extension.file))
    for extension in faulty:
        if _kind_of_file(extension.file) not in sound_kinds:
            return extension
    return None


def _links_cuda(image: Elf) -> bool:
    return any(name.startswith(_CUDA_SIDE) for name in image.needed)


def _is_defined(symbol: str, providers: list[Elf]) -> bool:
    code = gnu_hash(symbol)
    return any(provider.exports(symbol, code) for provider in providers)


def _kind_of_file(path: str) -> str:
    return re.sub(r"\d", "", os.path.basename(path))


def _cuda_releases(installed: Installed, binaries: list[str]) -> list[str]:
    """List the releases of CUDA that the package compares with torch's: by its libraries' names, or by its version."""
    if installed.facts.name in COMPANIONS:
        tags = re.findall(r"\+cu(\d{3})\b", peek(installed.path(f"{installed.facts.name}/version.py")))
    else:
        tags = []
        for path in binaries:
            found = _ONE_FOR_EACH_CUDA.search(path)
            if found:
                tags.append(found[1])
    return sorted({variant_cuda(f"cu{tag}") for tag in tags}, key=numbers)
