"""Clearing away a scratch folder and the processes that use it, even after rldoctor was killed.

rldoctor starts this module as a child, and holds its standard input open. When that closes, the work is over.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from rldoctor.base.system import process_trees
from rldoctor.base.system.folders import remove_tree

_PREFIX, _LOCK = ".rldoctor-scratch-", "in-use"


@contextlib.contextmanager
def scratch_folder(parent: Path, *, with_children: bool = False) -> Iterator[Path]:
    """Make a folder in `parent` that goes when the block ends. `with_children` also ends all that the block started."""
    _sweep(parent)
    folder, tag = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)), process_trees.new_tag()
    janitor = subprocess.Popen(
        [sys.executable, "-m", __name__, str(folder), tag],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=os.path.abspath(os.sep),
        start_new_session=sys.platform != "win32",
    )
    tagging = process_trees.tagging_children(tag) if with_children else contextlib.nullcontext()
    try:
        with FileLock(folder / _LOCK), tagging:
            yield folder
    finally:
        _clear(folder, tag)
        janitor.kill()
        janitor.communicate()


def _sweep(parent: Path) -> None:
    """Remove what a power cut left. A folder whose lock can be taken belongs to no running rldoctor."""
    for lock in parent.glob(f"{_PREFIX}*/{_LOCK}"):
        with contextlib.suppress(Timeout, OSError):
            FileLock(lock).acquire(timeout=0).lock.release()
            remove_tree(lock.parent)


def _clear(folder: Path, tag: str) -> None:
    process_trees.end_tagged(tag)
    remove_tree(folder)


if __name__ == "__main__":
    sys.stdin.read()
    _clear(Path(sys.argv[1]), sys.argv[2])
