"""Packages that a run needs and the target lacks. They are kept outside the target, and go last on its path."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system.folders import cache_folder
from rldoctor.base.text.wording import listed
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import UvError
from rldoctor.model.findings import Remedy
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.least_change import LeastChange

VARIABLE = "RLDOCTOR_HELPERS"
_ATARI = re.compile(r"(ale_py:)?ALE/|\w+(NoFrameskip|Deterministic)?-v4$|\w+NoFrameskip-v0$")
# What was fetched beside one set of these may not work beside another.
_SHARED_WITH_THE_TARGET = (
    "numpy",
    "gymnasium",
    "typing-extensions",
    "cloudpickle",
    "farama-notifications",
    "importlib-metadata",
)


@dataclass(frozen=True)
class Helper:
    name: str
    module: str
    versions: str = ""


NUMPY = Helper("numpy", "numpy")
GYMNASIUM = Helper("gymnasium", "gymnasium", ">=1.0")
ALE = Helper("ale-py", "ale_py", ">=0.10.1")
SAFETENSORS = Helper("safetensors", "safetensors", ">=0.4")
PYGAME = Helper("pygame-ce", "pygame")
FFMPEG = Helper("imageio-ffmpeg", "imageio_ffmpeg")


def needed_for(env: str) -> list[Helper]:
    return [NUMPY, GYMNASIUM, ALE] if _ATARI.match(env) else [NUMPY, GYMNASIUM]


def helper_folders(snapshot: Snapshot, wanted: Sequence[Helper], say: Callable[[str], None]) -> list[str]:
    """Return folders with what the target lacks: the one that RLDOCTOR_HELPERS names, then one in our cache."""
    packages = Packages.of(snapshot)
    missing = [helper for helper in wanted if not packages.find(helper.name)]
    folders: list[str] = []

    def use(folder: str, helpers: list[Helper]) -> None:
        say(f"the environment lacks {listed(helper.name for helper in helpers)}; using a copy in {folder}")
        folders.append(folder)

    if not missing:
        return folders
    given = _given_folder()
    if given:
        supplied = [helper for helper in missing if PathFinder.find_spec(helper.module, [given])]
        if supplied:
            use(given, supplied)
        missing = [helper for helper in missing if helper not in supplied]
    if missing:
        requirements = [helper.name + helper.versions for helper in missing]
        shared = [str(packages.find(name)) for name in _SHARED_WITH_THE_TARGET]
        key = repr([requirements, snapshot.interpreter.extension_suffixes, shared])
        cached = cache_folder() / "helpers" / hashlib.sha256(key.encode()).hexdigest()[:16]
        use(str(cached), missing)
        if not cached.exists():
            _fetch_or_explain(snapshot, requirements, cached)
    return folders


def _given_folder() -> str | None:
    folder = os.environ.get(VARIABLE)
    if not folder:
        return None
    if not os.path.isdir(folder):
        raise UsageError(f"{VARIABLE} names {folder}, which is not a folder")
    return os.path.abspath(folder)


def _fetch_or_explain(snapshot: Snapshot, requirements: list[str], folder: Path) -> None:
    try:
        _fetch(snapshot, requirements, folder)
    except (UvError, OSError) as error:
        reason = error.reason if isinstance(error, UvError) else error
        raise UsageError(
            f"cannot fetch {listed(requirements)}; install them in the environment, or in a folder that "
            f"{VARIABLE} names ({reason})"
        ) from error


def _fetch(snapshot: Snapshot, requirements: list[str], folder: Path) -> None:
    python = snapshot.interpreter
    pins = LeastChange(snapshot, Remedy(require=tuple(requirements)), only_add=True).resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = tempfile.mkdtemp(dir=folder.parent, prefix="partial-")
    try:
        arguments = ["pip", "install", "--no-deps", f"--target={partial}", f"--python={python.executable}", "--"]
        arguments += [f"{name}=={pin}" for name, pin in pins.items()]
        run_uv(arguments, prefix=python.prefix)
        if not folder.exists():  # unless another run was quicker
            os.rename(partial, folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
