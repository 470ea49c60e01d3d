"""Following one file into another, within limits that hold for all of them together."""

import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import read_text
from rldoctor.model.findings import Location
from rldoctor.model.requirements import is_version, specifiers
from rldoctor.readers.specs.formats import format_of
from rldoctor.readers.specs.model import Spec

MOST_BYTES = 10_000_000
MOST_DEPTH = 10
MOST_LINES = 100_000
Reader = Callable[[str, Path, "Includes"], Spec]


class Includes:
    def __init__(self) -> None:
        self._open: list[Path] = []
        self._lines = 0

    def read(self, path: Path, where: Location, reader: Reader | None = None) -> Spec:
        """Reads the file that the line `where` names. Without a reader, its format is worked out."""
        with self.opened(path, where) as text:
            # By name, so that only the reader that is needed is imported.
            read: Reader = reader or pkgutil.resolve_name(f"{__package__}.{format_of(path, text)}:read")
            spec = read(text, path, self)
        if spec.python and not is_version(spec.python) and specifiers(spec.python) is None:
            spec.unread.append((Location(str(path), 1), f"Python {spec.python}"))
            spec.python = None
        return spec

    @contextmanager
    def opened(self, path: Path, where: Location) -> Iterator[str]:
        if self.is_open(path):
            raise UsageError(f"{where.file}:{where.line} includes {path}, which includes it in turn")
        if len(self._open) > MOST_DEPTH:
            raise UsageError(f"{where.file}:{where.line} passes the limit of {MOST_DEPTH} nested includes")
        text = read_text(path, MOST_BYTES)
        if self._open:
            self.count(1 + len(text) // 1000, path)
        self._open.append(path.resolve())
        try:
            yield text
        except RecursionError:
            raise UsageError(f"{path} is nested too deeply to be read") from None
        finally:
            self._open.pop()

    def is_open(self, path: Path) -> bool:
        return path.resolve() in self._open

    def count(self, lines: int, path: Path | str) -> None:
        self._lines += lines
        if self._lines > MOST_LINES:
            raise UsageError(f"{path} brings the requirements past the limit of {MOST_LINES:,} lines")
