"""What a project's README and Dockerfile say to install. It is evidence of versions, and is never run."""

import contextlib
import re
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

_MOST_BYTES = 1_000_000
_MOST_LINES = 40
_README = re.compile(r"(readme|install(ation)?)(\.(md|rst|txt))?", re.IGNORECASE)
_INSTALL_LINE = re.compile(r"\b(?:pip3?|conda|mamba|micromamba) (?:install|create) (?:\\\n|[^`\n])+")
_PYTHON_IN_PROSE = re.compile(r"\bpython ?[=v]{0,2} ?(3\.\d{1,2})\b(?!(\.\d+)? ?(\+|or |and ))", re.IGNORECASE)
_NAMES_IN_PROSE = {"pytorch": "torch", "tf": "tensorflow"}
# A name and a version, such as "PyTorch 1.13" or "gym (v0.21)", but not a lower bound such as "1.13 or later".
_VERSION_IN_PROSE = re.compile(
    r"\b([A-Za-z][\w-]*)[*`\]]{0,2}(?:\(http[^)\s]*\))?[ :]{0,2}(?:\(|==? ?|version )?v?(\d+\.\d+(?:\.\d+)?)"
    r"(?![\w.]*\w|\)? ?(?:\+|or (?:later|newer|higher|above)|and (?:later|above|up)))"
)
_REPOSITORY = re.compile(r"https://[\w.-]+/[\w.-]+/([\w.-]*?\w)(?:\.git)?(?=/?(?:[\s)>\"'`,]|\.\s|$))")
_PYTHON_COMMAND = re.compile(r"(?m)(?:^[ \t$>]*|`)(python3? +(?:-\w +)*([\w./-]+)(?:\\\n|[^`\n#])*)")
_MOST_COMMANDS = 4
_MOST_LINKS = 200


def read_mentions(project: Project) -> None:
    folder = Path(project.folder)
    if own := re.match(r"3\.\d+", peek(folder / ".python-version").strip()):
        project.python_mentioned = own[0]
    for name in names_in(project.folder):
        if _README.fullmatch(name):
            path = folder / name
            with contextlib.suppress(UsageError):
                _read_readme(read_text(path, _MOST_BYTES), path, project)
    for path in (folder / "Dockerfile", folder / "docker/Dockerfile"):
        if path.is_file():
            with contextlib.suppress(UsageError):
                _read_dockerfile(path, project)


def _read_dockerfile(path: Path, project: Project) -> None:
    spec = read_spec(path)
    needs = needs_of([pin for pin in spec.needed if not pin.constraint], project)
    project.mentioned += [replace(need, group=need.place) for need in needs]
    if not project.python_mentioned:
        version = re.match(r"3\.\d+", spec.python or "")
        project.python_mentioned = version[0] if version else ""


def _read_readme(text: str, path: Path, project: Project) -> None:
    """Notes what a README says. Each install line is a group of its own, since the lines are often alternatives."""
    file = relative(path, Path(project.folder))
    for found in list(_INSTALL_LINE.finditer(text))[:_MOST_LINES]:
        line = _line_of(found)
        with contextlib.suppress(UsageError):
            pins = [pin for pin in read_install_lines(found[0], path).needed if pin.location.file == str(path)]
            group = f"{file}:{line}"
            project.mentioned += [replace(need, line=line, group=group) for need in needs_of(pins, project)]
    _read_stated_versions(text, file, project)
    _read_links(text, file, project)
    _read_commands(text, project)
    versions = {found[1] for found in _PYTHON_IN_PROSE.finditer(text)}
    if len(versions) == 1:
        project.python_mentioned = project.python_mentioned or versions.pop()


def _read_stated_versions(text: str, file: str, project: Project) -> None:
    """Notes the versions that the prose states. The project's imports must be known, since only their names count."""
    stated: dict[str, list[Need]] = {}
    for found in _VERSION_IN_PROSE.finditer(text):
        word, version = found.groups()
        name = _NAMES_IN_PROSE.get(word.lower(), normalised(word))
        specifier = f"=={version}" if version.count(".") == 2 else f"=={version}.*"
        if any(Need(name).provides(wanted.module) for wanted in project.imports):
            stated.setdefault(name, []).append(Need(name, specifier, file=file, line=_line_of(found)))
    for needs in stated.values():
        if len({need.specifier for need in needs}) == 1:  # several are a history, or a list of what else works
            project.tested_with.append(needs[0])


def _read_links(text: str, file: str, project: Project) -> None:
    for found in list(_REPOSITORY.finditer(text))[:_MOST_LINKS]:
        project.links.append(Need(normalised(found[1]), source=found[0], file=file, line=_line_of(found)))


def _read_commands(text: str, project: Project) -> None:
    """Notes the commands that run one of the project's own scripts or modules."""
    for found in _PYTHON_COMMAND.finditer(text):
        command = " ".join(found[1].replace("\\\n", " ").split())
        target = found[2]
        module_file = f"{target.replace('.', '/')}.py"
        is_own = Path(project.folder, target).is_file() or Path(project.folder, module_file).is_file()
        if not is_own or target == "setup.py":
            continue
        if command not in project.commands and len(project.commands) < _MOST_COMMANDS:
            project.commands.append(command)


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start()) + 1
