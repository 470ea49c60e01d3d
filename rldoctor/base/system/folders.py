"""Where rldoctor keeps things, and small questions about paths."""

import contextlib
import os
import shutil
import zlib
from pathlib import Path

ACTIVE_JOURNAL = "active.json"


def journal_folder(python: str) -> Path:
    """Where an environment's repairs are recorded. Found without running it, since it may be half repaired."""
    folder = Path(python).parent
    marked = (
        each
        for each in (folder, folder.parent)
        if os.path.exists(each / "pyvenv.cfg") or os.path.exists(each / "conda-meta")
    )
    identity = Path(os.path.realpath(next(marked, python)))
    return state_folder() / "repairs" / f"{identity.name}-{zlib.crc32(os.fsencode(os.path.normcase(identity))):08x}"


def state_folder() -> Path:
    import platformdirs

    return _own("XDG_STATE_HOME") or platformdirs.user_state_path("rldoctor", appauthor=False)


def cache_folder() -> Path:
    import platformdirs

    return _own("XDG_CACHE_HOME") or platformdirs.user_cache_path("rldoctor", appauthor=False)


def _own(variable: str) -> Path | None:
    """The XDG variables count on every system, not only where platformdirs reads them."""
    return Path(os.environ[variable], "rldoctor").absolute() if os.environ.get(variable) else None


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def is_within(path: str, folder: str) -> bool:
    """By spelling alone: resolve links first where they matter."""
    path, folder = os.path.normcase(path), os.path.normcase(folder).rstrip("/\\")
    return path == folder or path.startswith((folder + "/", folder + "\\"))


def remove_tree(folder: Path) -> None:
    """Remove a folder of our own, in which a program may have left folders that can't be read or written."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for name in names:
            path = os.path.join(parent, name)
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
