"""Making the project's own code importable in the new environment."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.specifiers import SpecifierSet

from rldoctor.base.text.reading import peek
from rldoctor.base.text.writing import is_same_file, write_bytes
from rldoctor.installers.uv import UvError, run_uv
from rldoctor.model.project import Project
from rldoctor.model.requirements import parsed
from rldoctor.model.snapshot import Distribution, Interpreter, Snapshot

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
    return source if source.is_dir() and not (source / "__init__.py").exists() else Path(project.folder)


def needs_installing(project: Project) -> bool:
    """Whether it has compiled parts, commands or metadata that only its own build can give it."""
    packaging = "".join(peek(Path(project.folder, name)) for name in _PACKAGING)
    first_loaded = "".join(peek(code_folder(project) / name / "__init__.py") for name in project.packages)
    found = _NEEDS_A_REAL_INSTALL.search(packaging) or _ASKS_FOR_ITS_VERSION.search(first_loaded)
    return is_package(project) and bool(found)


def link_project(project: Project, interpreter: Interpreter) -> str | None:
    """A path file is enough for most, and writes nothing in the project. Gives the reason if a real install failed."""
    problem = None
    if needs_installing(project):
        try:
            _install_editable(project, interpreter)
            return None
        except UvError as error:
            problem = f"The project's own build failed, so its folder is only put on the path: {error.reason}"
    if is_package(project):
        # ASCII, because old Pythons read path files in the locale's encoding.
        line = f"import sys; sys.path.append({str(code_folder(project))!a})\n"
        Path(interpreter.site[0], LINK_FILE).write_text(line, encoding="ascii")
    return problem


@contextmanager
def own_bounds_lifted(project: Project, snapshot: Snapshot) -> Iterator[None]:
    """Within this, an installed project asks for its packages in any version, as one on a path file does.

    A search keeps every requirement that is installed, but the project's own bounds may be the very fault.
    """
    files = [Path(each.metadata, "METADATA") for each in snapshot.distributions if _is_project(each, project)]
    originals = {path: path.read_bytes() for path in files}
    try:
        for path, original in originals.items():
            write_bytes(path, re.sub(rb"(?m)(?<=^Requires-Dist: )[^\r\n]+", _without_bounds, original))
        yield
    finally:
        for path, original in originals.items():
            write_bytes(path, original)


def _is_project(distribution: Distribution, project: Project) -> bool:
    source = url2pathname(urlsplit(distribution.origin).path)
    return distribution.editable and is_same_file(Path(project.folder), source)


def _without_bounds(line: re.Match[bytes]) -> bytes:
    requirement = copy(parsed(line[0].decode()))  # what `parsed` gives is shared
    if not requirement:
        return line[0]
    requirement.specifier = SpecifierSet()
    return str(requirement).encode()


def _install_editable(project: Project, interpreter: Interpreter) -> None:
    """setuptools leaves an .egg-info folder beside the code, which the install does not need."""

    def egg_infos() -> set[Path]:
        return {*Path(project.folder).glob("*.egg-info"), *code_folder(project).glob("*.egg-info")}

    before = egg_infos()
    command = ["pip", "install", f"--python={interpreter.executable}", "--no-deps", "--editable", project.folder]
    try:
        run_uv(command)
    except UvError:
        run_uv([*command, "--no-build-isolation"])  # its setup.py may import torch or numpy
    finally:
        for path in egg_infos() - before:
            shutil.rmtree(path, ignore_errors=True)
