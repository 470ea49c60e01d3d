"""Old releases with a requirement in a form that only an old pip takes, such as gym 0.21's `opencv-python>=3.`."""

import atexit
import base64
import hashlib
import re
import shutil
import tempfile
import zipfile
from contextlib import suppress
from datetime import date
from pathlib import Path

from rldoctor.base.system.debug import debug
from rldoctor.installers.resolver import Dates, Target
from rldoctor.installers.uv import USERS_OWN, Sources, own_wheels, run_uv
from rldoctor.installers.uv_errors import UvError
from rldoctor.model.requirements import normalised, parsed


def offer_mended_wheel(name: str, version: str, day: date | None, target: Target, sources: Sources = USERS_OWN) -> bool:
    """Build the release with the tools of that day, spell its requirements properly, and let uv find that wheel."""
    folder = Path(tempfile.mkdtemp(prefix="rldoctor-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = [f"--python={target.python}", f"--cache-dir={folder / 'cache'}", *Dates(day).options]
    with suppress(UvError):  # it fails as before, and leaves the unpacked source in that cache
        install = ["pip", "install", "--no-deps", f"--target={folder / 'site'}", *options, f"{name}=={version}"]
        run_uv(install, prefix=target.prefix, sources=sources)
    source = _source_of(name, folder / "cache")
    if not source:
        return False
    build = ["build", "--wheel", f"--out-dir={folder / 'built'}", *options, str(source)]
    try:
        run_uv(build, prefix=target.prefix, sources=sources)
    except UvError as error:
        debug(f"{name} {version} gives no wheel to mend: {error.reason}")
        return False
    (folder / "mended").mkdir()
    for wheel in folder.glob("built/*.whl"):
        debug(f"mending the requirements of {wheel.name}")
        _copy_mended(wheel, folder / "mended" / wheel.name)
    own_wheels.append(str(folder / "mended"))
    return True


def _source_of(name: str, cache: Path) -> Path | None:
    for metadata in cache.rglob("PKG-INFO"):
        stated = re.search(rb"(?m)^Name: *(\S+)", metadata.read_bytes())
        if stated and normalised(stated[1].decode()) == name and (metadata.parent / "setup.py").exists():
            return metadata.parent
    return None


def _copy_mended(wheel: Path, destination: Path) -> None:
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(destination, "w") as new:
        path = next(name for name in old.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        metadata = re.sub(rb"(?m)(?<=^Requires-Dist: )[^\r\n]+", _spelled_properly, old.read(path))
        digest = base64.urlsafe_b64encode(hashlib.sha256(metadata).digest()).rstrip(b"=").decode()
        for member in old.infolist():
            data = old.read(member)
            if member.filename == path:
                data = metadata
            elif member.filename == path.removesuffix("METADATA") + "RECORD":
                lines = [line for line in data.decode().splitlines() if not line.startswith(f"{path},")]
                data = "\n".join([*lines, f"{path},sha256={digest},{len(metadata)}", ""]).encode()
            new.writestr(member, data)


def _spelled_properly(line: re.Match[bytes]) -> bytes:
    return str(parsed(line[0].decode()) or line[0].decode()).encode()
