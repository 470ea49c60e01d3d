"""Which GPUs a library has kernels for, read from the headers of its fat binaries."""

import struct
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from rldoctor.hardware.binary.image import Image

_MAGIC = 0xBA55ED50
_KINDS = {1: "compute", 2: "sm"}
_CONTAINER = struct.Struct("<I2xHQ")  # magic, header's size, contents' size
_ENTRY = struct.Struct("<H2xIQ12xI")  # kind, header's size, contents' size, compute capability
_MOST_CONTAINERS = 64  # every source file is compiled for the same list, so a sample shows it


def kernels(image: Image) -> list[str]:
    """List the targets that most containers have. One that only a few special kernels have makes no card usable."""
    start, end = image.section(".nv_fatbin") or (0, 0)
    with open(image.path, "rb", buffering=0) as file:
        containers = list(_containers(file, start, end))
        sample = containers[:: len(containers) // _MOST_CONTAINERS + 1]
        counts: Counter[tuple[str, int]] = Counter()
        for bounds in sample:
            counts.update(set(_targets(file, *bounds)))
    common = sorted((number, kind) for (kind, number), count in counts.items() if count > len(sample) / 2)
    return [f"{kind}_{number}" for number, kind in common]


def _containers(file: BinaryIO, offset: int, end: int) -> Iterator[tuple[int, int]]:
    padding = 0
    while offset + _CONTAINER.size <= end and padding < 4096:
        magic, header, size = _header(file, offset, _CONTAINER)
        if magic == _MAGIC and header:
            yield offset + header, min(offset + header + size, end)
            offset += header + size
            padding = 0
        else:
            offset += 8 - offset % 8  # on to the next multiple of 8
            padding += 8


def _targets(file: BinaryIO, offset: int, end: int) -> Iterator[tuple[str, int]]:
    while offset + _ENTRY.size <= end:
        kind, header, size, number = _header(file, offset, _ENTRY)
        if not header:
            return
        if kind in _KINDS:
            yield _KINDS[kind], number
        offset += header + size


def _header(file: BinaryIO, offset: int, layout: struct.Struct) -> tuple[int, ...]:
    file.seek(offset)
    return layout.unpack(file.read(layout.size).ljust(layout.size, b"\0"))
