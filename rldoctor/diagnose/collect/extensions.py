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
        self._build, self._image, self._can_find = build, image, can_find
        images = {
            name: image(os.path.join(self._folder, name))
            for name in names_in(self._folder)
            if _TORCH_LIBRARY.fullmatch(name)
        }
        self._present = set(images)
        self._libraries = {name: found for name, found in images.items() if isinstance(found, Elf)}

    @property
    def cxx11_abi(self) -> bool | None:
        c10 = self._libraries.get("libc10.so")
        return not c10.mentions(_OLD_ABI_SYMBOL) if c10 else None

    def read(self, installed: Installed, binaries: list[str]) -> Extension | None:
        """Describe the distribution, if any of these files of its own is linked to torch or named for a CUDA."""
        name, cuda = installed.facts.name, _cuda_releases(installed, binaries)
        images = (self._image(installed.path(path)) for path in binaries)
        # With no libraries to compare, or a damaged one, torch is at fault and not what is linked to it.
        comparable = bool(self._libraries) and self._present == set(self._libraries)
        linked = [
            e for e in images if comparable and isinstance(e, Elf) and any(map(_TORCH_LIBRARY.fullmatch, e.needed))
        ]
        if not linked and not cuda:
            return None
        each_file = [self._examine(name, image) for image in linked]
        faulty = [each for each in each_file if each.missing_libraries or each.missing_symbols]
        # Some packages bring one copy of a file for each torch, and load the one that fits.
        sound = {_kind_of_file(each.file) for each in each_file if each not in faulty}
        extension = next((each for each in faulty if _kind_of_file(each.file) not in sound), Extension(name))
        extension.cuda = cuda
        extension.kernels = sorted({kernel for image in linked for kernel in fatbin.kernels(image)})
        extension.links_cuda = any(name.startswith(_CUDA_SIDE) for image in linked for name in image.needed)
        return extension

    def _examine(self, distribution: str, image: Elf) -> Extension:
        missing = [name for name in image.needed if self._is_missing(name)]
        wanted = () if missing else (symbol for symbol, _ in image.imports() if _TORCH_SYMBOL.match(symbol))
        # Its own other libraries may add to torch's namespaces.
        beside = (self._image(os.path.join(os.path.dirname(image.path), name)) for name in image.needed)
        providers = [*self._libraries.values(), *(each for each in beside if isinstance(each, Elf))]
        undefined = [symbol for symbol in wanted if not _is_defined(symbol, providers)]
        return Extension(distribution, image.path, missing, undefined[:_SAMPLE])

    def _is_missing(self, library: str) -> bool:
        if runtime := _CUDA_RUNTIME.match(library):
            return numbers(runtime[1]) != numbers(self._build.cuda or "")[:1] and not self._can_find(library)
        return bool(_TORCH_LIBRARY.fullmatch(library)) and library not in self._present


def _is_defined(symbol: str, providers: list[Elf]) -> bool:
    code = gnu_hash(symbol)
    return any(provider.exports(symbol, code) for provider in providers)


def _kind_of_file(path: str) -> str:
    return re.sub(r"\d", "", os.path.basename(path))


def _cuda_releases(installed: Installed, binaries: list[str]) -> list[str]:
    """List the releases of CUDA that the package compares with torch's: by its libraries' names, or by its version."""
    tags = [found[1] for path in binaries if (found := _ONE_FOR_EACH_CUDA.search(path))]
    if installed.facts.name in COMPANIONS:
        tags = re.findall(r"\+cu(\d{3})\b", peek(installed.path(f"{installed.facts.name}/version.py")))
    return sorted({variant_cuda(f"cu{tag}") for tag in tags}, key=numbers)
