"""A bundle's `__main__.py`. It unpacks the bundle into a temporary folder, and runs rldoctor from there.

    python BUNDLE [OPTIONS]          the acceptance of this Python, as `rldoctor accept`
    python BUNDLE COMMAND [OPTIONS]  any other command, such as check, bench or train

It imports nothing of rldoctor's, and parses on Python 3.6, so that it can tell the wrong Python what is wrong.
"""

import json
import os
import platform
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
import zipfile
import zlib
from pathlib import Path

_TAKE_A_TARGET = ("accept", "check", "snapshot", "bench", "train", "play")
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}
_SYSTEMS = {"win32": "windows", "darwin": "macos"}
_OLDEST_PYTHON = (3, 10)
_USAGE = 2


def misfit(archive: zipfile.ZipFile) -> str:
    """Say why the bundle cannot run here, or return nothing."""
    manifest = json.loads(archive.read("bundle.json").decode())
    python = f"{sys.version_info[0]}.{sys.version_info[1]}"
    processor = platform.machine().lower()
    here = f"{_SYSTEMS.get(sys.platform, sys.platform)}-{_PROCESSORS.get(processor, processor)}"
    wanted = f"{_SYSTEMS.get(manifest['system'], manifest['system'])}-{manifest['processor']}"
    library, version = platform.libc_ver()
    if library == "glibc" and manifest["glibc"] and _numbers(version) < _numbers(manifest["glibc"]):
        here += "-glibc2.17"
    if (python, here) == (manifest["python"], wanted):
        return ""
    problem = f"this bundle is for Python {manifest['python']} on {wanted}, and this is Python {python} on {here}."
    if _numbers(python) < _OLDEST_PYTHON:
        return f"{problem} Run it with that Python; no bundle runs on one this old."
    return f"{problem} Build one that fits: rldoctor bundle --python-version {python} --platform {here}"


def _numbers(version: str) -> "tuple[int, ...]":
    return tuple(int(part) for part in version.split(".")[:2])


def make_interpreter(folder: Path) -> Path:
    """Give rldoctor an environment of its own, so that it and the node's packages never see each other."""
    home = folder / "environment"
    venv.EnvBuilder(symlinks=os.name != "nt").create(home)
    scheme = "nt" if os.name == "nt" else "posix_prefix"
    paths = sysconfig.get_paths(scheme, vars={"base": str(home), "platbase": str(home)})
    site = Path(paths["purelib"])
    lines = (os.path.relpath(folder / name, site) + "\n" for name in ("source", "packages"))
    (site / "bundle.pth").write_text("".join(lines), encoding="ascii")
    return Path(paths["scripts"], "python.exe" if os.name == "nt" else "python")


def run(python: Path, helpers: Path, started: float) -> int:
    words = sys.argv[1:]
    if not words or words[0].startswith("-"):
        words = ["accept", f"--started={started}", *words]
    if words[0] in _TAKE_A_TARGET:
        words.insert(1, f"--python={sys.executable}")
    # With -I, PYTHONPATH stays set for the node's Python, which may get its framework from it, and does not reach us.
    command = [str(python), "-I", "-m", "rldoctor", *words]
    process = subprocess.Popen(command, env={"RLDOCTOR_HELPERS": str(helpers), **os.environ}, close_fds=False)
    signal.signal(signal.SIGINT, lambda *_: None)  # the terminal sends it to both of us
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: process.send_signal(number))
    status = process.wait()
    if status < 0:  # a signal ended it, which a shell reports as 128 plus its number
        return 128 - status
    return status


def refuse(problem: str) -> int:
    sys.stderr.write(f"rldoctor: error: {problem}\n")
    return _USAGE


def main() -> int:
    started = time.time()
    with zipfile.ZipFile(os.path.dirname(os.path.abspath(__file__))) as archive:
        problem = misfit(archive)
        if problem:
            return refuse(problem)
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            try:
                archive.extractall(folder)
                python = make_interpreter(Path(folder))
            except (zipfile.BadZipFile, zlib.error) as error:
                return refuse(f"the bundle is damaged ({error}); copy it again")
            except OSError as error:
                return refuse(f"cannot unpack the bundle in {folder} ({error}); set TMPDIR to a folder with room")
            return run(python, Path(folder, "helpers"), started)


if __name__ == "__main__":
    sys.exit(main())
