"""The parts of a text that may hold a report, so that a log of any size is read in constant memory."""

from collections.abc import Iterable, Iterator

_ALWAYS_KEPT = 1 << 18  # characters from the start
_MARKERS = (
    "CUDA used to build PyTorch",
    "Versions of relevant libraries",
    "NVIDIA-SMI",
    "jaxlib: ",
    "Stable-Baselines3: ",
    "rldoctor report",
    "\nnumpy  ",
    "\nnumpy==",
)


class Excerpts:
    """These are the text's start, the first piece with each marker, and the piece that follows each of those."""

    def __init__(self) -> None:
        self._kept: list[str] = []
        self._unseen = set(_MARKERS)
        self._length = 0
        self._keep_next = False

    @property
    def text(self) -> str:
        return "".join(self._kept)

    def keep_from(self, pieces: Iterable[str]) -> Iterator[str]:
        """Pass every piece on to the next reader."""
        for piece in pieces:
            found = {marker for marker in self._unseen if marker in piece}
            if found or self._keep_next or self._length < _ALWAYS_KEPT:
                self._kept.append(piece)
            self._unseen -= found
            self._keep_next = bool(found)
            self._length += len(piece)
            yield piece
