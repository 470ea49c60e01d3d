"""Telling the TOML formats apart by their tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import parse_toml
from rldoctor.readers.specs import locks, pipfile, pixi, pyproject, uv_lock
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Spec
from rldoctor.readers.specs.toml_lines import Lines


def read(text: str, path: Path, includes: Includes) -> Spec:
    document = parse_toml(text, path)
    lines = Lines(text, path)
    with expected_layout(path):
        if isinstance(document.get("packages"), list) or "lock-version" in document:
            return locks.read_pylock(document, lines)
        if isinstance(document.get("package"), list):
            if "version" in document and "metadata" not in document:
                return uv_lock.read(document, lines)
            return locks.read_poetry_lock(document, lines)
        if document.keys() & {"packages", "dev-packages"}:
            return pipfile.read(document, lines)
        if path.name == "pixi.toml" or "channels" in (document.get("workspace") or document.get("project", {})):
            return pixi.read(document, lines)
        if document.keys() & {"project", "tool", "build-system", "dependency-groups"} or not document:
            return pyproject.read(document, lines, path, includes)
    raise UsageError(f"{path} is not a Python project, lock, Pipfile or pixi file")


@contextmanager
def expected_layout(path: Path) -> Iterator[None]:
    """Turns a value of the wrong type into a UsageError, since the readers take each to be of its format's type."""
    try:
        yield
    except (TypeError, AttributeError, KeyError, ValueError) as error:
        raise UsageError(f"{path} does not have the layout of a project or lock file ({error})") from error
