"""Choosing the files in which a project states its needs, and merging what they say."""

import os
import re
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.model.project import Manager, Need, Project
from rldoctor.model.requirements import allows, normalised
from rldoctor.readers.project.managers import LOCKS, REQUIREMENTS_FILES, is_conda_file
from rldoctor.readers.specs.model import Pin, Spec, index_variant
from rldoctor.readers.specs.reading import read_spec
from rldoctor.readers.specs.sources import local_path

_PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_MANIFESTS: dict[Manager | None, str] = {
    "uv": "pyproject.toml",
    "poetry": "pyproject.toml",
    "pixi": "pixi.toml",
    "pipenv": "Pipfile",
}
_MAIN_FILES = ("requirements", "base", "main", "common", "core", "prod", "default", "environment")
_NOT_FOR_RUNNING = {"dev", "develop", "development", "test", "tests", "testing", "doc", "docs", "lint", "ci", "build"}
_MOST_OTHER_FILES = 30


def read_declarations(project: Project) -> None:
    """Fill in what the project declares. A file that can't be read is noted in `unread`."""
    folder = Path(project.folder)
    for path in _declaring_files(folder, project.manager):
        # These restate a manager's own file, or are an older alternative to it.
        is_secondary = bool(project.needs) and (project.manager in _MANIFESTS or path.parent != folder)
        if is_secondary:
            continue
        spec = _read(path, project)
        if spec:
            _merge(spec, path, project)


def read_optional_files(project: Project) -> None:
    """Add the lock file and the other requirements files, which guide a new environment and bind no existing one."""
    folder = Path(project.folder)
    for name, manager in LOCKS.items():
        if manager != project.manager or not (folder / name).is_file():
            continue
        spec = _read(folder / name, project)
        if spec:
            project.files.append(name)
            project.locked = [need for need in needs_of(spec.pins, project) if need.version or need.source]
    others = [path for path in _requirements_files(folder) if relative(path, folder) not in project.files]
    for path in others[:_MOST_OTHER_FILES]:
        spec = _read(path, replace(project, unread=[]))  # with a copy, so that a failure is not noted
        if spec:
            group = relative(path, folder)
            project.mentioned += [replace(need, group=group) for need in needs_of(spec.needed, project)]


def _declaring_files(folder: Path, manager: Manager | None) -> list[Path]:
    """Returns the files to read, the most binding first. Of requirements or conda files, only the main one counts."""
    conda = [folder / name for name in names_in(str(folder)) if is_conda_file(folder / name)]
    requirements = _requirements_for_running(folder)
    packaging = [folder / name for name in _PACKAGING_FILES if _declares(folder / name)]
    if packaging:
        requirements = [path for path in requirements if _has_main_name(path)]

    managers_own = []
    if manager in _MANIFESTS:
        managers_own.append(folder / _MANIFESTS[manager])
    if manager == "pixi":
        managers_own.append(folder / "pyproject.toml")

    others = []
    if conda:
        others.append(min(conda, key=_mainness))
    if requirements:
        others.append(min(requirements, key=_mainness))
    others += packaging
    others.sort(key=lambda path: path.parent != folder)
    return [path for path in dict.fromkeys(managers_own + others) if path.is_file()]


def _requirements_for_running(folder: Path) -> list[Path]:
    paths = []
    for path in _requirements_files(folder):
        if _NOT_FOR_RUNNING & set(_words(path)):
            continue
        # In a folder of such files, one that is named for a feature is an option.
        if path.parent == folder or _has_main_name(path):
            paths.append(path)
    return paths


def _declares(path: Path) -> bool:
    """Tells whether a packaging file declares a project.

    pyproject.toml and setup.cfg often hold nothing but a linter's settings.
    """
    if not path.is_file():
        return False
    marks = {"pyproject.toml": r"^\s*\[(project|tool\.(poetry|pixi))\b", "setup.cfg": r"^install_requires"}
    text = peek(path).lstrip("\ufeff")
    return bool(re.search(marks.get(path.name, "setup"), text, re.MULTILINE))


def _requirements_files(folder: Path) -> list[Path]:
    beside = [folder / name for name in names_in(str(folder)) if REQUIREMENTS_FILES.fullmatch(name)]
    below = [folder / "requirements" / name for name in names_in(str(folder / "requirements")) if name.endswith(".txt")]
    return [path for path in [*beside, *below] if path.is_file()]


def _words(path: Path) -> list[str]:
    return re.split(r"[-_.]", path.stem.lower())


def _has_main_name(path: Path) -> bool:
    return set(_words(path)) <= set(_MAIN_FILES)


def _mainness(path: Path) -> tuple[bool, bool, int]:
    """Returns a sort key that is lowest for the file most likely to be the main one."""
    return not _has_main_name(path), path.suffix == ".in", len(path.parts) + len(_words(path))


def _read(path: Path, project: Project) -> Spec | None:
    try:
        return read_spec(path)
    except UsageError as error:
        project.unread.append(str(error))
        return None


def _merge(spec: Spec, path: Path, project: Project) -> None:
    folder = Path(project.folder)
    files = [*project.files, relative(path, folder)]
    files += [relative(Path(pin.location.file), folder) for pin in spec.pins]
    project.files = list(dict.fromkeys(files))
    project.name = project.name or normalised(spec.name or "")
    for where, text in spec.unread:
        file = relative(Path(where.file), folder)
        project.unread.append(f"{file}:{where.line} was not understood: {text[:80]}")
    project.python = project.python or _python_specifier(spec.python or "")
    _merge_indexes(spec, path, project)
    _merge_needs(spec, project)


def _merge_indexes(spec: Spec, path: Path, project: Project) -> None:
    """Takes over the file's indexes, apart from PyTorch's, since the build of torch is chosen for the machine."""
    indexes = [spec.index_url, *spec.extra_index_urls]
    indexes += [pin.index for pin in spec.needed]
    for url in dict.fromkeys(indexes):
        if url and not _is_torchs(url):
            project.indexes.append(url)
    for url in spec.find_links:
        if not _is_torchs(url):
            project.find_links.append(_anchored(url, path.parent))


def _merge_needs(spec: Spec, project: Project) -> None:
    earlier_needs = list(project.needs)  # a file's needs do not overrule each other
    for need in needs_of([pin for pin in spec.needed if not pin.constraint], project):
        if not any(_overrules(earlier, need) for earlier in earlier_needs):
            project.needs.append(need)
    project.constraints += needs_of([pin for pin in spec.needed if pin.constraint], project)
    project.mentioned += needs_of([pin for pin in spec.pins if pin.group], project)


def _python_specifier(stated: str) -> str:
    """Returns a specifier. conda and Pipenv state a version, of which only the minor release matters."""
    version = re.match(r"\d(\.\d+)?", stated)
    return f"=={version[0]}.*" if version else stated


def _is_torchs(url: str) -> bool:
    return bool(index_variant(url)) or "download.pytorch.org" in url


def _anchored(address: str, folder: Path) -> str:
    if "://" in address:
        return address
    return (folder / address).absolute().as_uri()


def _overrules(earlier: Need, later: Need) -> bool:
    """Tells whether a more binding file has settled this package already."""
    if earlier.name != later.name or earlier.marker != later.marker or not set(later.extras) <= set(earlier.extras):
        return False
    if earlier.conda and not later.conda:
        return False
    clashes = bool(later.version) and not allows(earlier.specifier, later.version or "")
    return bool(earlier.version or earlier.source) or clashes or not later.specifier


def needs_of(pins: list[Pin], project: Project) -> list[Need]:
    """Returns the pins as needs, without the project itself, which `-e .` asks for."""
    folder = Path(project.folder)
    needs = []
    for pin in pins:
        source = _source_of(pin, folder)
        if source is None or pin.name == project.name:
            continue
        need = Need(
            pin.name,
            pin.specifier,
            pin.extras,
            pin.marker,
            pin.conda,
            source=source,
            group=pin.group or "",
            file=relative(Path(pin.location.file), folder),
            line=pin.location.line,
            editable=pin.editable,
        )
        needs.append(need)
    return needs


def _source_of(pin: Pin, folder: Path) -> str | None:
    """Returns the URL that a pin comes from, "" if it has none, or None if it names the project's own folder."""
    local = local_path(pin)
    if local is None:
        # This drops `name @` from the start, and the extras from the end.
        url = re.sub(r"^[\w.-]+(\[.*?\])? ?@ ?(?=\S+://)|\[[\w, .-]*\]$", "", pin.source or "")
        # GitHub and GitLab have closed git://.
        return re.sub(r"^(git\+)?git://(?=(www\.)?git(hub|lab)\.com)", "git+https://", url)
    path = Path(os.path.abspath(folder / local))
    if path == folder:
        return None
    if not os.path.exists(path) and os.path.isabs(local):
        # `pip freeze` in a conda environment names the folders in which conda's packages were built.
        return ""
    return path.as_uri()


def relative(path: Path, folder: Path) -> str:
    path = Path(os.path.abspath(path))
    if path.is_relative_to(folder):
        path = path.relative_to(folder)
    return path.as_posix()
