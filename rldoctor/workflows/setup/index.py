"""Questions for the package index that run none of a package's code, so they may be asked before consent."""

import sys
import tempfile
from datetime import date
from pathlib import Path

from rldoctor.base.system.debug import debug
from rldoctor.diagnose.collect.distributions import read_distribution
from rldoctor.installers.source_archives import compile_one
from rldoctor.installers.uv import UvError, run_uv

_SECONDS = 180


def first_wheel_from(name: str, version: str, python: str) -> str | None:
    """The earliest release, from that version on, that has a wheel for the Python of this minor release."""
    options = ["--only-binary=:all:", "--resolution=lowest", f"--python-version={python}"]
    try:
        return compile_one(f"{name}>={version.partition('+')[0]}", options).strip().partition("==")[2] or None
    except UvError:
        return None


def wheel_provides(name: str, module: str, python: str, day: date | None) -> bool:
    """Whether the distribution had a wheel by that day, and the wheel's list of files holds the module.

    The day keeps out a name that someone has registered since. Unpacking a wheel runs nothing.
    """
    options = ["--no-deps", "--only-binary=:all:", f"--python={sys.executable}", f"--python-version={python}"]
    options += [f"--exclude-newer={day}"] if day else []
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        try:
            run_uv(["pip", "install", f"--target={folder}", *options, "--", name], timeout=_SECONDS)
        except UvError as error:
            debug(f"{name} has no wheel to look into: {error.reason}")
            return False
        return any(module in read_distribution(str(path)).facts.modules for path in Path(folder).glob("*.dist-info"))
