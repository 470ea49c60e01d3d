"""Finding the environments that belong to a project, without running the tools that made them."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.model.project import Manager
from rldoctor.readers.project.managers import is_conda_file

_USUAL_NAMES = re.compile(r"\.?(v|virtual|conda[-_]?)?env([-_.\d][\w.-]*)?|[\w.-]+[-_]v?env")


def find_environments(folder: Path, manager: Manager | None) -> list[str]:
    """Returns the project's environments: the manager's own first, then .venv, then the others by name."""
    beside = [folder / name for name in names_in(str(folder)) if _USUAL_NAMES.fullmatch(name)]
    beside.sort(key=lambda path: (path.name != ".venv", path.name != "venv"))
    candidates: list[Path] = []
    if manager in _KEPT_BY:
        candidates += _KEPT_BY[manager](folder)
    candidates += beside
    environments = [str(path) for path in candidates if _is_environment(path)]
    return list(dict.fromkeys(environments))


def _is_environment(path: Path) -> bool:
    marked = os.path.exists(path / "pyvenv.cfg") or os.path.exists(path / "conda-meta")
    return marked and any(os.path.exists(path / name) for name in ("bin/python", "python.exe", "Scripts/python.exe"))


def _inside(folder: Path) -> list[Path]:
    return [folder / name for name in names_in(str(folder))]


def _of_uv(folder: Path) -> Iterator[Path]:
    yield folder / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")


def _of_pixi(folder: Path) -> Iterator[Path]:
    yield folder / ".pixi/envs/default"
    yield from _inside(folder / ".pixi/envs")


def _of_poetry(folder: Path) -> Iterator[Path]:
    """Yields Poetry's environments, which it names NAME-DIGEST-pyX.Y from a digest of the project's path."""
    import base64
    import hashlib

    digest = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(folder)))).digest()
    home = _poetry_home(folder)
    mark = f"-{base64.urlsafe_b64encode(digest).decode()[:8]}"
    # `poetry env use` notes there which one is active.
    active = re.search(rf'{re.escape(mark)}"?\]\s+minor *= *"([\d.]+)"', peek(home / "envs.toml"))
    yield folder / ".venv"
    own = [path for path in reversed(_inside(home)) if f"{mark}-py" in path.name]
    if active:
        active_suffix = f"-py{active[1]}"
        own.sort(key=lambda path: not path.name.endswith(active_suffix))
    yield from own


def _poetry_home(folder: Path) -> Path:
    """Returns the folder in which Poetry keeps its environments, by its variables and settings."""
    import platformdirs

    cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_dir("pypoetry", appauthor=False)
    settings = os.environ.get("POETRY_CONFIG_DIR") or platformdirs.user_config_dir("pypoetry", False, roaming=True)
    texts = peek(folder / "poetry.toml") + peek(Path(settings, "config.toml"))
    chosen = re.search(r"""^\[virtualenvs\][^[]*?^path *= *["'](.+)["']""", texts, re.MULTILINE)
    configured = chosen[1] if chosen else "{cache-dir}/virtualenvs"
    place = os.environ.get("POETRY_VIRTUALENVS_PATH") or configured
    return Path(os.path.expanduser(place.replace("{cache-dir}", cache)))


def _of_pipenv(folder: Path) -> Iterator[Path]:
    """Yields Pipenv's environments, into which it writes the project's path."""
    yield folder / ".venv"
    for home in (os.environ.get("WORKON_HOME"), "~/.local/share/virtualenvs", "~/.virtualenvs"):
        if not home:
            continue
        for path in _inside(Path(os.path.expanduser(home))):
            if peek(path / ".project").strip() == os.path.realpath(folder):
                yield path


def _of_conda(folder: Path) -> Iterator[Path]:
    """Yields the places of the environments that the project's conda files name.

    conda and mamba list every environment that they make in ~/.conda/environments.txt.
    """
    names = []
    for path in _inside(folder):
        if is_conda_file(path):
            names += re.findall(r"""^\ufeff?name:\s*['"]?([\w.-]+)""", peek(path), re.MULTILINE)
    listed = [Path(line) for line in peek(os.path.expanduser("~/.conda/environments.txt")).splitlines()]
    homes = [home for home in os.environ.get("CONDA_ENVS_PATH", "").split(os.pathsep) if home]
    mamba_root = os.environ.get("MAMBA_ROOT_PREFIX")
    if mamba_root:
        homes.append(os.path.join(mamba_root, "envs"))
    for name in names:
        for home in homes:
            yield Path(home, name)
        for path in listed:
            if path.name == name:
                yield path


_KEPT_BY: dict[Manager | None, Callable[[Path], Iterator[Path]]] = {
    "uv": _of_uv,
    "pixi": _of_pixi,
    "poetry": _of_poetry,
    "pipenv": _of_pipenv,
    "conda": _of_conda,
}
