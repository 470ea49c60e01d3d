"""Keeping compiled modules for the next trial. What a trial writes is thrown away, `__pycache__` included."""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any


def keep_in(folder: str) -> None:
    """Python itself checks that what it reads matches the source, so a stale copy is only compiled again."""
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    read, write = loader.get_data, loader.set_data

    def kept_copy(path: str) -> str:
        return os.path.join(folder, os.path.abspath(path).replace(":", "").lstrip("/\\"))

    def get_data(self: "Any", path: "Any") -> "Any":
        if isinstance(path, str) and path.endswith(".pyc"):
            try:
                return read(self, kept_copy(path))
            except OSError:
                pass
        return read(self, path)

    def set_data(self: "Any", path: str, data: bytes, **keywords: "Any") -> None:
        write(self, kept_copy(path), data, **keywords)

    loader.get_data, loader.set_data = get_data, set_data
