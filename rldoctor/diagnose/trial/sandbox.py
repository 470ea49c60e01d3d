"""Choosing how trials are isolated on this machine, and keeping the folder in which their changes go."""

import atexit
import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from rldoctor.base.system import process_trees
from rldoctor.base.system.debug import debug
from rldoctor.base.system.folders import cache_folder, remove_tree
from rldoctor.base.system.janitor import scratch_folder
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial import warden
from rldoctor.diagnose.trial.copies import CopyLayer, has_landlock
from rldoctor.diagnose.trial.layers import Layer
from rldoctor.diagnose.trial.overlays import OverlayLayer, has_foreign_files

WAY_VARIABLE = "RLDOCTOR_ISOLATION"  # "copy" rules overlays out
_UNPROTECTED = (
    "This system can't shut a program in. The command runs in a copy of {folder}, and what its Python code writes "
    "anywhere is thrown away. But a native library, or a program that is not Python, could still change files outside "
    "that folder, and the data within it that is too large to copy."
)
_lock = threading.Lock()
_opened: list["Sandbox"] = []


class Sandbox:
    """It lasts as long as rldoctor does, so that trials can hand their caches on."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.has_overlays = False
        self._numbers = itertools.count(1)
        self.bytecode = self.folder / "bytecode"
        self.bytecode.mkdir()

    def suits_overlays(self, project: str) -> bool:
        return self.has_overlays and not (has_foreign_files(project) and has_landlock())

    @contextlib.contextmanager
    def new_layer(self, *, overlays: bool) -> Iterator[Layer]:
        folder = self.folder / str(next(self._numbers))
        try:
            yield OverlayLayer(folder) if overlays else CopyLayer(folder)
        finally:
            remove_tree(folder)

    def overlays_work(self) -> bool:
        """Only a real attempt tells: a namespace may be refused, or its mounts, or an overlay on this file system."""
        with self.new_layer(overlays=True) as layer:
            orders = warden.Orders(["/bin/sh", "-c", ":"], {}, "/", str(layer.records))
            layer.prepare(orders, "", str(self.bytecode))
            start_warden(orders).communicate(b"\n")
            refusal = peek(layer.records / warden.REFUSED)
            debug(f"overlays in {self.folder}: {refusal or 'they work'}")
            return (layer.records / warden.REFUSED).exists() and not refusal


def open_sandbox() -> Sandbox:
    with _lock:
        if not _opened or not _opened[0].folder.is_dir():
            _opened[:] = [_best_sandbox()]
        return _opened[0]


def _best_sandbox() -> Sandbox:
    """An overlay can't keep its changes on NFS or on another overlay, so more than one place is tried."""
    temporary = Path(tempfile.gettempdir())
    may_mount = sys.platform == "linux" and os.environ.get(WAY_VARIABLE) != "copy"
    with contextlib.ExitStack() as kept:
        sandbox = Sandbox(kept.enter_context(scratch_folder(temporary)))
        sandbox.has_overlays = may_mount and sandbox.overlays_work()
        if may_mount and not sandbox.has_overlays and _is_on_another_file_system(cache_folder(), temporary):
            other = Sandbox(kept.enter_context(scratch_folder(cache_folder())))
            if other.overlays_work():
                sandbox, other.has_overlays = other, True
        atexit.register(kept.pop_all().close)
    return sandbox


def _is_on_another_file_system(folder: Path, other: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return os.access(folder, os.W_OK) and folder.stat().st_dev != other.stat().st_dev
    except OSError:
        return False


def unprotected_places(project: str) -> str | None:
    """Say what a trial could harm on this machine, if anything."""
    if has_landlock() or open_sandbox().has_overlays:
        return None
    return _UNPROTECTED.format(folder=os.path.abspath(project))


def start_warden(orders: warden.Orders) -> "subprocess.Popen[bytes]":
    """It is in a session of its own and carries no tag, so that whatever ends us leaves it to clear up."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(process_trees.TAG_PREFIX)}
    isolated = ["-E"] if sys.flags.ignore_environment else []
    process = subprocess.Popen(
        [sys.executable, *isolated, "-m", warden.__name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=variables,
        cwd=os.path.abspath(os.sep),
        start_new_session=sys.platform != "win32",
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert process.stdin
    data = json.dumps(asdict(orders)).encode()
    with contextlib.suppress(OSError):  # a warden that died is noticed by whoever waits for it
        process.stdin.write(b"%10d%s" % (len(data), data))
        process.stdin.flush()
    return process
