"""Noting the modules that a library looked for as it worked, and did without. Its fallback may be the fault."""

import os
import sys

from . import record

MYPY = False
if MYPY:
    from typing import Any

_MOST_KEPT = 20
_NOT_THE_USERS = (os.path.dirname(os.__file__), "<frozen", os.path.dirname(__file__))
_sought = []  # type: list[str]


def listen() -> None:
    sys.meta_path.append(_LastFinder())
    record.before_saving.append(_publish)


class _LastFinder:
    """It finds nothing. Python asks it only about a module that the finders before it did not have."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        if name not in _sought and not _is_user_importing(sys._getframe(1)):
            _sought.append(name)
            del _sought[:-_MOST_KEPT]

    def invalidate_caches(self) -> None:
        pass


def _is_user_importing(frame: "Any") -> bool:
    """Libraries look for all their optional parts as they are imported, which says nothing about what is needed."""
    called = ""
    while frame is not None:
        file = frame.f_code.co_filename
        if "-packages" not in file and not file.startswith(_NOT_THE_USERS):
            return called.startswith("<frozen importlib")
        called, frame = file, frame.f_back
    return False


def _publish() -> None:
    record.facts["missed_imports"] = [name for name in _sought if name not in sys.modules]
