"""Writing files. We replace only what we wrote, and a failure leaves the old file.

A script, lock file or Dockerfile is *signed*: its last line is a comment with a checksum of the rest. That tells it
from a file that the user wrote or has edited since.
"""

import contextlib
import os
import shutil
import zlib
from collections.abc import Iterable
from pathlib import Path

from rldoctor.base.errors import UsageError

_MOST_SIGNED_BYTES = 20_000_000


def check_destination(path: Path, *, inputs: Iterable[str | Path | int] = (), only_ours: bool = False) -> None:
    """Refuse, before the work starts, a path that can't be written or that holds something to keep.

    An input is a path or a file descriptor. With `only_ours`, an existing file must be empty or signed.
    """
    if os.path.isdir(path):
        raise UsageError(f"cannot write {path}: it is a folder")
    if _is_stream(path):
        return
    if any(is_same_file(path, each) for each in inputs):
        raise UsageError(f"{path} is one of this command's inputs, so it is not replaced; name another file")
    try:
        if only_ours and path.exists() and not _is_ours(path):
            raise UsageError(
                f"{path} holds something that rldoctor did not write, so it is not replaced; name another file"
            )
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"cannot write {path}: it is read-only")
        trial = _temporary_beside(Path(os.path.realpath(path)))
        trial.touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def write_signed(path: Path, text: str) -> None:
    """Write a file whose comments start with `#`. It replaces only one that was written this way, and not edited."""
    check_destination(path, only_ours=True)
    body = _encoded(text if text.endswith("\n") or not text else f"{text}\n")
    write_bytes(path, body if _is_stream(path) else body + _signature(body))


def write_text(path: Path, text: str) -> None:
    write_bytes(path, _encoded(text))


def write_bytes(path: Path, data: bytes) -> None:
    """Replace the file in one step. It keeps its mode, and a link to it stays a link."""
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def is_same_file(path: Path, other: str | Path | int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.stat(other))
    except (OSError, ValueError):
        return False


def _replace(path: Path, data: bytes) -> None:
    temporary = _temporary_beside(path)
    try:
        temporary.write_bytes(data)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _temporary_beside(path: Path) -> Path:
    return path.with_name(f".rldoctor-{os.urandom(6).hex()}")


def _is_stream(path: Path) -> bool:
    """Whether it is a device or a pipe. /dev/stdout is one even when the shell has pointed it at a file."""
    names_a_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return names_a_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", errors="backslashreplace")


def _signature(body: bytes) -> bytes:
    return b"# Written by rldoctor, which replaces this file only while it is unedited (%08x).\n" % zlib.crc32(body)


def _is_ours(path: Path) -> bool:
    if path.stat().st_size > _MOST_SIGNED_BYTES:
        return False
    lines = path.read_bytes().replace(b"\r\n", b"\n").splitlines(keepends=True)  # git may have changed the line ends
    return not lines or lines[-1] == _signature(b"".join(lines[:-1]))
