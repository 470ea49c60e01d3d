"""Getting a package to build from source, and telling what the machine lacks when it will not."""

import os
import re
import shutil
from collections.abc import Iterator
from datetime import date

from rldoctor.installers.pythons import Python
from rldoctor.installers.resolver import Dates, Query, Target, resolve
from rldoctor.installers.source_archives import day_of_its_tools, mend_after
from rldoctor.installers.uv import Sources
from rldoctor.installers.uv_errors import BuildError, ConflictError
from rldoctor.matrices.lookup import source_builds
from rldoctor.matrices.tables import SystemPackage, table

_SAYS_ABSENT = re.compile(r".*(?:No such file|not found|unable to execute|Cannot find|Could not find).*", re.IGNORECASE)
_HEADER_FOLDERS = ("/usr/include", "/usr/local/include", "/opt/homebrew/include")


def days_of_tools(build: BuildError, python: Python) -> Iterator[date | None]:
    """Yield the days whose setuptools and Cython are worth a try: the package's own, and then None for today."""
    day = day_of_its_tools(build.name, build.version, python.minor)
    if day:
        yield day
    yield None


def prepare_metadata(build: BuildError, python: Python, sources: Sources) -> bool:
    """Read a source archive's metadata with other tools. uv's cache keeps it for the next resolution."""
    target = Target(python.executable)
    for day in days_of_tools(build, python):
        query = Query([build.requirement], dates=Dates(day), with_dependencies=False, sources=sources)
        try:
            resolve(query, target)
        except (BuildError, ConflictError) as error:
            if not mend_after(error, target, sources):
                continue
        return True
    return False


def absent_files(name: str, output: str = "", path: str | None = None) -> list[str]:
    """List the absent programs and headers that the package is known to need, or that its build missed."""
    needed: list[str] = []
    row = source_builds().get(name)
    if row:
        needed += row.files
    complaints = "\n".join(_SAYS_ABSENT.findall(output))
    missed = set(re.findall(r"[\w+./-]*[\w+]", complaints))  # each word that could be a file's name, such as g++
    for package in table(SystemPackage):
        if package.file in missed and ".so" not in package.file:
            needed.append(package.file)
    return [file for file in dict.fromkeys(needed) if not _is_here(file, path)]


def _is_here(file: str, path: str | None) -> bool:
    if not file.endswith(".h"):
        return bool(shutil.which(file, path=path))
    folders = [*_HEADER_FOLDERS, *os.environ.get("CPATH", "").split(os.pathsep)]
    return any(os.path.exists(os.path.join(folder, file)) for folder in folders if folder)
