"""Where things are in a bundle, and in the copy of rldoctor that is running."""

import json
from dataclasses import dataclass
from pathlib import Path

import rldoctor

FORMAT = 1
# launcher.py knows these names too, since it runs before it can import anything of ours.
MANIFEST = "bundle.json"
SOURCE = "source"  # rldoctor, with the tests and benchmarks beside it as in a clone
PACKAGES = "packages"  # what rldoctor and the tests import
HELPERS = "helpers"  # what the trainer imports, if the node's Python lacks it

_ROOT = Path(rldoctor.__file__).resolve().parent.parent


@dataclass(frozen=True)
class Manifest:
    format: int
    rldoctor: str
    python: str  # such as 3.11
    system: str  # as sys.platform
    processor: str
    glibc: str | None  # the oldest that its wheels run on
    packages: list[str]


@dataclass(frozen=True)
class Unpacked:
    """The bundle that this process runs from."""

    folder: Path
    manifest: Manifest


def source_tree() -> Path | None:
    """Return the folder that has our tests and benchmarks. An installed wheel has none."""
    if (_ROOT / "pyproject.toml").is_file() and (_ROOT / "benchmarks/dqn_speed.py").is_file():
        return _ROOT
    return None


def unpacked_bundle() -> Unpacked | None:
    manifest = _ROOT.parent / MANIFEST
    if _ROOT.name != SOURCE or not manifest.is_file():
        return None
    return Unpacked(_ROOT.parent, Manifest(**json.loads(manifest.read_bytes())))
