"""Rewrite matrices/releases.csv from the index that pip is set to use: python scripts/refresh_releases.py [--again]

pip lists each package's files, and downloads a wheel only for a release whose requirements the table still lacks.
With --again it reads them all anew, so that the table's diff shows any row that was wrong.
"""

import csv
import email
import re
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import FOLDER, Release, table
from rldoctor.model.requirements import parsed

# The RL stack. Its members' requirements on each other are read from this release on.
STACK = {
    "ale-py": "0.7", "dopamine-rl": "3.0", "gym": "0.17", "gymnasium": "0.26", "jax": "0.4.13", "jaxlib": "0.4.13",
    "mlagents": "0.28", "mujoco": "2.3", "numpy": "1.16", "opencv-python": "4.2", "opencv-python-headless": "4.2",
    "protobuf": "3.19", "sb3-contrib": "2.0", "scipy": "1.7", "stable-baselines": "2.10", "stable-baselines3": "1.6",
    "tensorflow": "1.14", "tensorflow-cpu": "2.3", "tensorflow-gpu": "1.14", "torch": "1.7", "torchaudio": "2.0",
    "torchvision": "0.8", "mujoco-py": "2.1", "cython": "0.29",
}  # fmt: skip
# Requirements are read for every release of the small packages, and for each minor's last of the large ones.
SMALL = {
    "ale-py", "dopamine-rl", "gymnasium", "jax", "mlagents", "sb3-contrib", "stable-baselines", "stable-baselines3",
    "torchaudio", "torchvision", "mujoco-py",
}  # fmt: skip
LARGE = {"jaxlib", "opencv-python", "opencv-python-headless", "scipy", "tensorflow"}
# These are often pinned and hard to compile, so it matters which Pythons they have wheels for.
COMPILED = (
    "dm-tree", "envpool", "grpcio", "h5py", "labmaze", "llvmlite", "matplotlib", "numba", "pandas", "pillow", "procgen",
    "pyarrow", "pygame", "ray", "scikit-image", "scikit-learn", "tensorflow-addons",
)  # fmt: skip
FIRST_GYM_READ = "0.9"  # gym has no wheels, so without the table only a build would show what it requires
PLATFORMS = {"linux": r"manylinux\w*x86_64|any", "windows": "win_amd64|any"}
LINK = re.compile(r"(?:Found link|Skipping link:)(.*?) (https://\S+) \(from \S+\)(?: \(requires-python:(.*?)\))?")


@dataclass
class Files:
    """What the index has of one release."""

    requires_python: str = ""
    wheels: dict[Tag, str] = field(default_factory=dict)
    source: str = ""  # the address of its source archive
    is_yanked: bool = True

    def tags(self, system: str) -> list[Tag]:
        return [tag for tag in self.wheels if re.fullmatch(PLATFORMS[system], tag.platform)]

    def column(self, system: str) -> tuple[str, ...]:
        pythons = {tag.interpreter + "+" * (tag.abi == "abi3") for tag in self.tags(system)}
        return (*(sorted(pythons) or ["source"] * bool(self.source)), *["yanked"] * self.is_yanked)


def pip(*arguments: str, check: bool = True) -> str:
    return subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True, check=check).stdout


def files_of(package: str) -> dict[Version, Files]:
    """At its most talkative, pip names every file, with those that do not suit this machine."""
    found: dict[Version, Files] = defaultdict(Files)
    # pip fails where no file suits this machine, but only after it has listed them.
    links = LINK.findall(pip("index", "versions", "-vv", "--ignore-requires-python", package, check=False))
    if not links:
        sys.exit(f"the index lists no files of {package}")
    for reason, url, python in links:
        name = unquote(url.partition("#")[0].rpartition("/")[2])
        try:
            version = parse_wheel_filename(name)[1] if name.endswith(".whl") else parse_sdist_filename(name)[1]
        except ValueError:
            continue
        if version.is_prerelease or version.local:
            continue
        files = found[version]
        files.requires_python = python.replace(" ", "") or files.requires_python
        files.is_yanked &= "yanked" in reason
        if name.endswith(".whl"):
            files.wheels |= dict.fromkeys(parse_wheel_filename(name)[3], url)
        else:
            files.source = url
    return found


def releases(package: str, known: dict[tuple[str, str], str]) -> Iterator[Release]:
    found = files_of(package)
    for version, files in sorted(found.items()):
        requires = known.get((package, str(version)))
        if requires is None:
            is_last = version == max(each for each in found if each.release[:2] == version.release[:2])
            is_wanted = (package in SMALL or (package in LARGE and is_last)) and version >= Version(STACK[package])
            requires = requirements(files) if is_wanted and files.tags("linux") and not files.is_yanked else ""
        if not requires and package == "gym" and not files.wheels and version >= Version(FIRST_GYM_READ):
            requires = requirements_of_source(files)
        linux, windows = files.column("linux"), files.column("windows")
        yield Release(package, str(version), files.requires_python, linux, windows, requires, "PyPI metadata")


def requirements(files: Files) -> str:
    tag = files.tags("linux")[-1]
    target = [f"--platform={tag.platform}", f"--abi={tag.abi}", f"--python-version={tag.interpreter[2:]}"]
    with tempfile.TemporaryDirectory() as folder:
        pip("download", "--no-deps", "--ignore-requires-python", *target, f"--dest={folder}", files.wheels[tag])
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            metadata = wheel.read(next(name for name in wheel.namelist() if re.fullmatch(r"[^/]+-info/METADATA", name)))
    lines = email.message_from_bytes(metadata).get_all("Requires-Dist", [])
    needs = [need for line in lines if "extra" not in line and (need := parsed(line))]
    return " | ".join(str(need) for need in needs if family(canonicalize_name(need.name)) in STACK)


def requirements_of_source(files: Files) -> str:
    """List all that it requires, from the record that setuptools left in the archive. None of its code is run."""
    with urllib.request.urlopen(files.source) as download, tarfile.open(fileobj=download, mode="r|*") as archive:
        for member in archive:
            file = archive.extractfile(member) if member.name.endswith(".egg-info/requires.txt") else None
            if file:
                break
        else:
            return ""
        lines = []
        for section in re.split(r"\n(?=\[)", "\n" + file.read().decode()):
            heading, *needs = section.split("\n")
            extra, _, marker = heading.strip("[]").partition(":")
            if not extra:
                lines += [f"{need}; {marker}" if marker else need for need in needs if need]
    return " | ".join(str(parsed(line)) for line in lines)


def main() -> None:
    known = {(row.package, row.version): row.requires for row in table(Release)}
    if "--again" in sys.argv:
        known.clear()
    rows = [row for package in sorted([*STACK, *COMPILED]) for row in releases(package, known)]
    with Path(FOLDER, "releases.csv").open("w", encoding="utf-8", newline="") as file:
        cells = (
            [" ".join(cell) if isinstance(cell, tuple) else cell for cell in row] for row in [Release._fields, *rows]
        )
        csv.writer(file, lineterminator="\n").writerows(cells)
    print(f"{len(rows)} releases")


if __name__ == "__main__":
    main()
