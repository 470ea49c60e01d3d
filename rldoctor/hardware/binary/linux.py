"""The search order of glibc's dynamic loader, as in ld.so(8)."""

import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from rldoctor.hardware.binary.elf import Elf
from rldoctor.hardware.binary.image import Image
from rldoctor.hardware.binary.loader import Found, SearchOrder

_CACHE, _CACHE_MAGIC = Path("/etc/ld.so.cache"), b"glibc-ld.so.cache1.1"


class LinuxOrder(SearchOrder):
    skips_other_machines = True

    def __init__(self, executable: str, variables: Mapping[str, str]) -> None:
        super().__init__(executable)
        setting = variables.get("LD_LIBRARY_PATH")
        self._library_path = [os.path.abspath(entry) for entry in re.split("[:;]", setting)] if setting else []
        self._expanded: dict[str, list[str]] = {}

    def parse(self, path: str) -> Image:
        return Elf(path)

    def is_given(self, name: str) -> bool:
        return name.startswith(("ld-linux", "ld64.so", "linux-vdso", "libc.musl"))

    def candidates(self, name: str, chain: Sequence[Image], *, by_name: bool) -> Iterator[Found]:
        if "/" in name:
            yield Found(_expand(name, chain[0]), "its full path")
            return
        yield from (Found(os.path.join(folder, name), via) for folder, via in self._folders(chain))
        yield from (Found(path, "the system") for path in self._cache.get(name, []))
        yield from (Found(os.path.join(folder, name), "the system") for folder in self._defaults)

    def folders(self, chain: Sequence[Image]) -> list[str]:
        cached = sorted({os.path.dirname(path) for paths in self._cache.values() for path in paths})
        return [*(folder for folder, _ in self._folders(chain)), *cached]

    def _folders(self, chain: Sequence[Image]) -> Iterator[tuple[str, str]]:
        files = [image for image in chain if isinstance(image, Elf)]
        runpath = bool(files and files[0].runpath)
        if not runpath:  # RPATH is inherited from every loader up the chain, unless the file has a RUNPATH
            yield from ((folder, "RPATH") for file in files if file.rpath for folder in self._own_folders(file))
        yield from ((folder, "LD_LIBRARY_PATH") for folder in self._library_path)
        if runpath:
            yield from ((folder, "RUNPATH") for folder in self._own_folders(files[0]))

    def _own_folders(self, file: Elf) -> list[str]:
        if file.path not in self._expanded:
            folders = dict.fromkeys(_expand(entry, file) for entry in file.runpath or file.rpath)
            self._expanded[file.path] = [_tidy(folder) for folder in folders if os.path.isdir(folder)]
        return self._expanded[file.path]

    @cached_property
    def _defaults(self) -> list[str]:
        multiarch = f"{self.machine}-linux-gnu"
        return [f"/lib/{multiarch}", f"/usr/lib/{multiarch}", "/lib64", "/usr/lib64", "/lib", "/usr/lib"]

    @cached_property
    def _cache(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        try:
            data = _CACHE.read_bytes()
            data = data[data.index(_CACHE_MAGIC) :]
            (count,) = struct.unpack_from("=I", data, 20)
            for offsets in struct.iter_unpack("=4xII12x", data[48 : 48 + 24 * count]):
                name, path = (os.fsdecode(data[start : data.index(0, start)]) for start in offsets)
                paths[name].append(path)
        except (OSError, ValueError, struct.error):
            pass  # musl has no cache, and glibc too goes on without one
        return paths


def _expand(entry: str, image: Image) -> str:
    origin = os.path.dirname(image.path)
    return entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) or "."


def _tidy(folder: str) -> str:
    """Without `..`, spelled as the environment spells it unless a link makes that another folder."""
    plain = os.path.abspath(folder)
    return plain if os.path.isdir(plain) and os.path.samefile(plain, folder) else os.path.realpath(folder)
