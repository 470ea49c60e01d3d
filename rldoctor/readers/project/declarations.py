"""Choosing the files in which a project states its needs, and merging what they say."""

import os
import re
from collections.abc import Iterator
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
        if not is_secondary and (spec := _read(path, project)):
            _merge(spec, path, project)


def read_optional_files(project: Project) -> None:
    """Add the lock file and the other requirements files, which guide a new environment and bind no existing one."""
    folder = Path(project.folder)
    for name in (name for name, manager in LOCKS.items() if manager == project.manager):
        if (folder / name).is_file() and (spec := _read(folder / name, project)):
            project.files.append(name)
            project.locked = [need for need in needs_of(spec.pins, project) if need.version or need.source]
    others = [path for path in _requirements_files(folder) if relative(path, folder) not in project.files]
    for path in others[:_MOST_OTHER_FILES]:
        if spec := _read(path, replace(project, unread=[])):
            project.mentioned += [
                replace(need, group=relative(path, folder)) for need in needs_of(spec.needed, project)
            ]


def _declaring_files(folder: Path, manager: Manager | None) -> list[Path]:
    """The most binding first. Of several requirements or conda files, only the main one counts."""
    conda = [folder / name for name in names_in(str(folder)) if is_conda_file(folder / name)]
    requirements = [path for path in _requirements_files(folder) if not _NOT_FOR_RUNNING & set(_words(path))]
    # In a folder of such files, one that is named for a feature is an option.
    requirements = [path for path in requirements if path.parent == folder or set(_words(path)) <= set(_MAIN_FILES)]
    packaging = [folder / name for name in _PACKAGING_FILES if _declares(folder / name)]
    if packaging:
        requirements = [path for path in requirements if set(_words(path)) <= set(_MAIN_FILES)]
    own = [folder / _MANIFESTS[manager]] if manager in _MANIFESTS else []
    own += [folder / "pyproject.toml"] if manager == "pixi" else []
    main = [*sorted(conda, key=_mainness)[:1], *sorted(requirements, key=_mainness)[:1]]
    paths = sorted([*main, *packaging], key=lambda path: path.parent != folder)
    return [path for path in dict.fromkeys([*own, *paths]) if path.is_file()]


def _declares(path: Path) -> bool:
    """pyproject.toml and setup.cfg often hold nothing but a linter's settings."""
    marks = {"pyproject.toml": r"^\s*\[(project|tool\.(poetry|pixi))\b", "setup.cfg": r"^install_requires"}
    return path.is_file() and bool(re.search(marks.get(path.name, "setup"), peek(path).lstrip("\ufeff"), re.MULTILINE))


def _requirements_files(folder: Path) -> list[Path]:
    beside = [folder / name for name in names_in(str(folder)) if REQUIREMENTS_FILES.fullmatch(name)]
    below = [folder / "requirements" / name for name in names_in(str(folder / "requirements")) if name.endswith(".txt")]
    return [path for path in [*beside, *below] if path.is_file()]


def _words(path: Path) -> list[str]:
    return re.split(r"[-_.]", path.stem.lower())


def _mainness(path: Path) -> tuple[bool, bool, int]:
    return not set(_words(path)) <= set(_MAIN_FILES), path.suffix == ".in", len(path.parts) + len(_words(path))


def _read(path: Path, project: Project) -> Spec | None:
    try:
        return read_spec(path)
    except UsageError as error:
        project.unread.append(str(error))
        return None


def _merge(spec: Spec, path: Path, project: Project) -> None:
    folder = Path(project.folder)
    files = [path, *(Path(pin.location.file) for pin in spec.pins)]
    project.files = list(dict.fromkeys([*project.files, *(relative(each, folder) for each in files)]))
    project.name = project.name or normalised(spec.name or "")
    project.unread += [
        f"{relative(Path(at.file), folder)}:{at.line} was not understood: {text[:80]}" for at, text in spec.unread
    ]
    project.python = project.python or _python_specifier(spec.python or "")
    # The build of torch is chosen for the machine, so PyTorch's indexes are not taken over.
    indexes = [spec.index_url, *spec.extra_index_urls, *(pin.index for pin in spec.needed)]
    project.indexes += [url for url in dict.fromkeys(indexes) if url and not _is_torchs(url)]
    project.find_links += [_anchored(url, path.parent) for url in spec.find_links if not _is_torchs(url)]
    wanted = needs_of([pin for pin in spec.needed if not pin.constraint], project)
    project.needs += [need for need in wanted if not any(_overrules(earlier, need) for earlier in project.needs)]
    project.constraints += needs_of([pin for pin in spec.needed if pin.constraint], project)
    project.mentioned += needs_of([pin for pin in spec.pins if pin.group], project)


def _python_specifier(stated: str) -> str:
    """conda and Pipenv state a version, of which only the minor release matters."""
    version = re.match(r"\d(\.\d+)?", stated)
    return f"=={version[0]}.*" if version else stated


def _is_torchs(url: str) -> bool:
    return bool(index_variant(url)) or "download.pytorch.org" in url


def _anchored(address: str, folder: Path) -> str:
    return address if "://" in address else (folder / address).absolute().as_uri()


def _overrules(earlier: Need, later: Need) -> bool:
    """Whether a more binding file has settled this package already."""
    if earlier.name != later.name or earlier.marker != later.marker or not set(later.extras) <= set(earlier.extras):
        return False
    if earlier.conda and not later.conda:
        return False
    clashes = bool(later.version) and not allows(earlier.specifier, later.version or "")
    return bool(earlier.version or earlier.source) or clashes or not later.specifier


def needs_of(pins: list[Pin], project: Project) -> list[Need]:
    """Without the project itself, which `-e .` asks for."""
    return list(_needs(pins, project, Path(project.folder)))


def _needs(pins: list[Pin], project: Project, folder: Path) -> Iterator[Need]:
    for pin in pins:
        source = re.sub(r"^[\w.-]+(\[.*?\])? ?@ ?(?=\S+://)|\[[\w, .-]*\]$", "", pin.source or "")
        if (local := local_path(pin)) is not None:
            path = Path(os.path.abspath(folder / local))
            if path == folder:
                continue
            # `pip freeze` in a conda environment names the folders in which conda's packages were built.
            source = path.as_uri() if os.path.exists(path) or not os.path.isabs(local) else ""
        source = re.sub(
            r"^(git\+)?git://(?=(www\.)?git(hub|lab)\.com)", "git+https://", source
        )  # git:// is closed there
        if pin.name != project.name:
            yield Need(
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


def relative(path: Path, folder: Path) -> str:
    path = Path(os.path.abspath(path))
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
