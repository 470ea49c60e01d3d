"""Which releases of cuDNN a build and a card can use."""

from collections.abc import Iterable

from rldoctor.matrices.lookup import numbers
from rldoctor.matrices.tables import CudnnDrop, table
from rldoctor.model.snapshot import Build

_CUDA_WITH_OLD_CARDS = "12"  # CUDA 13 runs on none of the dropped cards, and CUDA 11's wheels end before the drop


def lowest_sm(cudnn: str, framework: str) -> int:
    """Give the oldest card on which that framework can use that release of cuDNN."""
    lowest = 0
    for row in table(CudnnDrop):
        if row.framework in ("", framework) and numbers(cudnn) >= numbers(row.release):
            lowest = max(lowest, row.lowest_sm)
    return lowest


def last_for_old_cards() -> str:
    return min((row.safe_release for row in table(CudnnDrop)), key=numbers)


def limit(cuda: str, cards: Iterable[int]) -> tuple[str, ...]:
    """Give the requirement that keeps an installer from a cuDNN that has dropped one of these cards, if any has."""
    if any(map(_is_dropped, cards)) and major(cuda) == _CUDA_WITH_OLD_CARDS:
        return (f"{wheel(cuda)}<={last_for_old_cards()}",)
    return ()


def _is_dropped(sm: int) -> bool:
    return any(sm < row.lowest_sm for row in table(CudnnDrop))


def major(version: str | None) -> str:
    return (version or "").partition(".")[0]


def wheel(cuda: str | None) -> str:
    return f"nvidia-cudnn-cu{major(cuda)}"


def accepted(built_with: str) -> str:
    """Give the range that a build accepts: its own major release of cuDNN, from its own minor one on."""
    return f">={built_with},<{numbers(built_with)[0] + 1}"


def comes_from_wheel(build: Build) -> bool:
    """Tell whether the build loads the cuDNN of NVIDIA's wheel, which it then shares with other frameworks."""
    return any(loaded.library == "cudnn" and (loaded.owner or "").startswith("nvidia-") for loaded in build.libraries)
