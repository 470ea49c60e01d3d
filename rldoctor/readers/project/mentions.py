"""What a project's README and Dockerfile say to install. It is evidence of versions, and is never run."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek, read_text
from rldoctor.model.project import Project
from rldoctor.readers.project.declarations import needs_of, relative
from rldoctor.readers.specs.reading import read_spec
from rldoctor.readers.specs.shell import read_install_lines

_MOST_BYTES, _MOST_LINES = 1_000_000, 40
_README = re.compile(r"(readme|install(ation)?)(\.(md|rst|txt))?", re.IGNORECASE)
_INSTALL_LINE = re.compile(r"\b(?:pip3?|conda|mamba|micromamba) (?:install|create) (?:\\\n|[^`\n])+")
_PYTHON_IN_PROSE = re.compile(r"\bpython ?[=v]{0,2} ?(3\.\d{1,2})\b(?!(\.\d+)? ?(\+|or |and ))", re.IGNORECASE)


def read_mentions(project: Project) -> None:
    folder = Path(project.folder)
    if own := re.match(r"3\.\d+", peek(folder / ".python-version").strip()):
        project.python_mentioned = own[0]
    for path in (folder / name for name in names_in(project.folder) if _README.fullmatch(name)):
        with contextlib.suppress(UsageError):
            _read_readme(read_text(path, _MOST_BYTES), path, project)
    for path in _dockerfiles(folder):
        with contextlib.suppress(UsageError):
            spec = read_spec(path)
            needs = needs_of([pin for pin in spec.needed if not pin.constraint], project)
            project.mentioned += [replace(need, group=need.place) for need in needs]
            project.python_mentioned = project.python_mentioned or "".join(re.findall(r"^3\.\d+", spec.python or ""))


def _dockerfiles(folder: Path) -> Iterator[Path]:
    return (path for path in (folder / "Dockerfile", folder / "docker/Dockerfile") if path.is_file())


def _read_readme(text: str, path: Path, project: Project) -> None:
    """Each line is a group of its own, since a README's lines are often alternatives."""
    file = relative(path, Path(project.folder))
    for found in list(_INSTALL_LINE.finditer(text))[:_MOST_LINES]:
        line = text.count("\n", 0, found.start()) + 1
        with contextlib.suppress(UsageError):
            pins = [pin for pin in read_install_lines(found[0], path).needed if pin.location.file == str(path)]
            group = f"{file}:{line}"
            project.mentioned += [replace(need, line=line, group=group) for need in needs_of(pins, project)]
    versions = {found[1] for found in _PYTHON_IN_PROSE.finditer(text)}
    if len(versions) == 1:
        project.python_mentioned = project.python_mentioned or versions.pop()
