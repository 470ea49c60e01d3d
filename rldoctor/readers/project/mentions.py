"""What a project's README and Dockerfile say to install. It is evidence of versions, and is never run."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek, read_text
from rldoctor.model.project import Need, Project
from rldoctor.model.requirements import normalised
from rldoctor.readers.project.declarations import needs_of, relative
from rldoctor.readers.specs.reading import read_spec
from rldoctor.readers.specs.shell import read_install_lines

_MOST_BYTES, _MOST_LINES = 1_000_000, 40
_README = re.compile(r"(readme|install(ation)?)(\.(md|rst|txt))?", re.IGNORECASE)
_INSTALL_LINE = re.compile(r"\b(?:pip3?|conda|mamba|micromamba) (?:install|create) (?:\\\n|[^`\n])+")
_PYTHON_IN_PROSE = re.compile(r"\bpython ?[=v]{0,2} ?(3\.\d{1,2})\b(?!(\.\d+)? ?(\+|or |and ))", re.IGNORECASE)
_NAMES_IN_PROSE = {"pytorch": "torch", "tf": "tensorflow"}
_VERSION_IN_PROSE = re.compile(
    r"\b([A-Za-z][\w-]*)[*`\]]{0,2}(?:\(http[^)\s]*\))?[ :]{0,2}(?:\(|==? ?|version )?v?(\d+\.\d+(?:\.\d+)?)"
    r"(?![\w.]*\w|\)? ?(?:\+|or (?:later|newer|higher|above)|and (?:later|above|up)))"
)
_REPOSITORY = re.compile(r"https://[\w.-]+/[\w.-]+/([\w.-]*?\w)(?:\.git)?(?=/?(?:[\s)>\"'`,]|\.\s|$))")
_PYTHON_COMMAND = re.compile(r"(?m)(?:^[ \t$>]*|`)(python3? +(?:-\w +)*([\w./-]+)(?:\\\n|[^`\n#])*)")
_MOST_COMMANDS, _MOST_LINKS = 4, 200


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
    _read_prose(text, file, project)
    versions = {found[1] for found in _PYTHON_IN_PROSE.finditer(text)}
    if len(versions) == 1:
        project.python_mentioned = project.python_mentioned or versions.pop()


def _read_prose(text: str, file: str, project: Project) -> None:
    """The project's imports must be known, since only the names of those count."""

    def line_of(found: re.Match[str]) -> int:
        return text.count("\n", 0, found.start()) + 1

    stated: dict[str, list[Need]] = {}
    for found in _VERSION_IN_PROSE.finditer(text):
        name = _NAMES_IN_PROSE.get(found[1].lower(), normalised(found[1]))
        specifier = f"=={found[2]}" if found[2].count(".") == 2 else f"=={found[2]}.*"
        if any(Need(name).provides(wanted.module) for wanted in project.imports):
            stated.setdefault(name, []).append(Need(name, specifier, file=file, line=line_of(found)))
    for needs in stated.values():
        if len({need.specifier for need in needs}) == 1:  # several are a history, or a list of what else works
            project.tested_with.append(needs[0])
    for found in list(_REPOSITORY.finditer(text))[:_MOST_LINKS]:
        project.links.append(Need(normalised(found[1]), source=found[0], file=file, line=line_of(found)))
    for found in _PYTHON_COMMAND.finditer(text):
        line, target = " ".join(found[1].replace("\\\n", " ").split()), found[2]
        is_own = any(Path(project.folder, name).is_file() for name in (target, f"{target.replace('.', '/')}.py"))
        if is_own and target != "setup.py" and line not in project.commands and len(project.commands) < _MOST_COMMANDS:
            project.commands.append(line)
