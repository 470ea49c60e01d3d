"""Making the project's own code importable in the new environment."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from rldoctor.base.text.reading import peek
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import UvError
from rldoctor.model.project import Project
from rldoctor.model.snapshot import Interpreter

LINK_FILE = "rldoctor-project.pth"
_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_NEEDS_A_REAL_INSTALL = re.compile(
    r"ext[-_]modules|cythonize|maturin|scikit.build|meson|entry.points|\.scripts\]|\.plugins|setuptools.scm|package.dir"
)
_ASKS_FOR_ITS_VERSION = re.compile(r"importlib[._]metadata|import metadata|pkg_resources")


def is_package(project: Project) -> bool:
    return any(name in _PACKAGING for name in project.files)


def code_folder(project: Project) -> Path:
    source = Path(project.folder, "src")
    if source.is_dir() and not (source / "__init__.py").exists():
        return source
    return Path(project.folder)


def needs_installing(project: Project) -> bool:
    """Say whether the project has compiled parts, commands or metadata that only its own build can give it."""
    packaging = "".join(peek(Path(project.folder, name)) for name in _PACKAGING)
    first_loaded = "".join(peek(code_folder(project) / name / "__init__.py") for name in project.packages)
    found = _NEEDS_A_REAL_INSTALL.search(packaging) or _ASKS_FOR_ITS_VERSION.search(first_loaded)
    return is_package(project) and bool(found)


def link_project(project: Project, interpreter: Interpreter) -> str | None:
    """Make the project's code importable, and return the reason if a real install failed.

    A path file is enough for most projects, and writes nothing in the project.
    """
    problem = None
    if needs_installing(project):
        try:
            install_editable(Path(project.folder), interpreter)
            return None
        except UvError as error:
            problem = f"The project's own build failed, so its folder is only put on the path: {error.reason}"
    if is_package(project):
        put_on_the_path(code_folder(project), interpreter)
    return problem


def put_on_the_path(folder: Path, interpreter: Interpreter) -> None:
    file = Path(interpreter.site[0], LINK_FILE)
    # ASCII, because old Pythons read path files in the locale's encoding.
    line = f"import sys; sys.path.append({str(folder)!a})\n"
    file.write_text(peek(file).replace(line, "") + line, encoding="ascii")


def folder_of(address: str) -> Path | None:
    """Give the folder that a file: address names, if it is one."""
    path = Path(url2pathname(urlsplit(address).path))
    if address.startswith("file:") and path.is_dir():
        return path
    return None


def install_editable(folder: Path, interpreter: Interpreter) -> None:
    """Install the folder as editable with today's tools, since older ones can't make such an install for uv."""
    command = ["pip", "install", f"--python={interpreter.executable}", "--no-deps", "--editable", str(folder)]
    try:
        run_uv(command)
    except UvError:
        run_uv([*command, "--no-build-isolation"])  # its setup.py may import torch or numpy


@contextmanager
def leaving_no_litter(folders: list[Path]) -> Iterator[None]:
    """Delete the `build` and .egg-info folders that appear during the block.

    setuptools leaves them beside the code that it reads, and no install needs them.
    """

    def litter() -> set[Path]:
        paths: set[Path] = set()
        for folder in folders:
            for pattern in ("*.egg-info", "src/*.egg-info", "build"):
                paths.update(folder.glob(pattern))
        return paths

    before = litter()
    try:
        yield
    finally:
        for path in litter() - before:
            shutil.rmtree(path, ignore_errors=True)
