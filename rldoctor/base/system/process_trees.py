"""Marking processes by a variable, so that they can be ended even after they have left their process group."""

import contextlib
import os
from collections.abc import Iterator

TAG_PREFIX = "RLDOCTOR_TAG_"


def new_tag() -> str:
    """The name of a variable that marks a process and all that inherit its environment."""
    return f"{TAG_PREFIX}{os.urandom(8).hex().upper()}"


@contextlib.contextmanager
def tagging_children(tag: str) -> Iterator[None]:
    os.environ[tag] = "1"
    try:
        yield
    finally:
        del os.environ[tag]


def end_tagged(tag: str) -> None:
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and tag in process.environ():
                process.kill()
