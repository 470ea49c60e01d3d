"""The null device's counts."""

import ctypes

library = ctypes.CDLL("libcuda.so.1")
_NAMES = ctypes.c_char_p.in_dll(library, "nullcuda_count_names").value.decode().split()
_COUNTS = (ctypes.c_int64 * len(_NAMES)).in_dll(library, "nullcuda_counts")


def counts() -> dict[str, int]:
    return dict(zip(_NAMES, _COUNTS, strict=True))


def since(before: dict[str, int]) -> dict[str, int]:
    return {name: value - before[name] for name, value in counts().items()}


def count(name: str) -> int:
    return _COUNTS[_NAMES.index(name)]
