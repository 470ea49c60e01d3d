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

_CACHE = Path("/etc/ld.so.cache")
_CACHE_MAGIC = b"glibc-ld.so.cache1.1"


class LinuxOrder(SearchOrder):
    skips_other_machines = True

    def __init__(self, executable: str, variables: Mapping[str, str]) -> None:
        super().__init__(executable)
        setting = variables.get("LD_LIBRARY_PATH")
        entries = re.split("[:;]", setting) if setting else []
        self._library_path = [os.path.abspath(entry) for entry in entries]
        self._expanded: dict[str, list[str]] = {}

    def parse(self, path: str) -> Image:
        return Elf(path)

    def is_given(self, name: str) -> bool:
        return name.startswith(("ld-linux", "ld64.so", "linux-vdso", "libc.musl"))

    def candidates(self, name: str, chain: Sequence[Image], *, by_name: bool) -> Iterator[Found]:
        if "/" in name:
            yield Found(_expand(name, chain[0]), "its full path")
            return
        for folder, via in self._folders(chain):
            yield Found(os.path.join(folder, name), via)
        for path in self._cache.get(name, []):
            yield Found(path, "the system")
        for folder in self._defaults:
            yield Found(os.path.join(folder, name), "the system")

    def folders(self, chain: Sequence[Image]) -> list[str]:
        cached = set()
        for paths in self._cache.values():
            for path in paths:
                cached.add(os.path.dirname(path))
        searched_first = [folder for folder, _ in self._folders(chain)]
        return searched_first + sorted(cached)

    def _folders(self, chain: Sequence[Image]) -> Iterator[tuple[str, str]]:
        files = [image for image in chain if isinstance(image, Elf)]
        runpath = bool(files and files[0].runpath)
        if not runpath:  # RPATH is inherited from every loader up the chain, unless the file has a RUNPATH
            for file in files:
                if file.rpath:
                    for folder in self._own_folders(file):
                        yield folder, "RPATH"
        for folder in self._library_path:
            yield folder, "LD_LIBRARY_PATH"
        if runpath:
            for folder in self._own_folders(files[0]):
                yield folder, "RUNPATH"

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
            # A header of 48 bytes is followed by entries of 24, which point at strings that end in a zero byte.
            for name_start, path_start in struct.iter_unpack("=4xII12x", data[48 : 48 + 24 * count]):
                name = os.fsdecode(data[name_start : data.index(0, name_start)])
                path = os.fsdecode(data[path_start : data.index(0, path_start)])
                paths[name].append(path)
        except (OSError, ValueError, struct.error):
            pass  # musl has no cache, and glibc too goes on without one
        return paths


def _expand(entry: str, image: Image) -> str:
    origin = os.path.dirname(image.path)
    return entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) or "."


def _tidy(folder: str) -> str:
    """Return the folder without `..`, spelled as the environment spells it unless a link makes that another folder."""
    plain = os.path.abspath(folder)
    if os.path.isdir(plain) and os.path.samefile(plain, folder):
        return plain
    return os.path.realpath(folder)
