"""Reading a stored snapshot. Fields that this release does not know are ignored."""

import json
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import read_text
from rldoctor.diagnose.collect.saving import FORMAT_VERSION
from rldoctor.model.requirements import specifiers
from rldoctor.model.snapshot import Snapshot


def load_snapshot(path: Path) -> Snapshot:
    return decode(read_text(path), str(path))


def decode(text: str, source: str) -> Snapshot:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is damaged, or is not a snapshot: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise UsageError(f"{source} is not a snapshot; `rldoctor snapshot --output FILE` makes one")
    if document["format"] > FORMAT_VERSION:
        raise UsageError(
            f"{source} has format {document['format']}, and this rldoctor reads up to {FORMAT_VERSION}; "
            "upgrade rldoctor"
        )
    try:
        return _upgraded(_adapter().validate_python(document.get("snapshot")))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, ["snapshot", *first["loc"]]))
        raise UsageError(f"{source} is damaged at {where}: {first['msg']}") from error


def _upgraded(snapshot: Snapshot) -> Snapshot:
    """Set aside a project's range of Pythons that can't be read, which earlier releases stored all the same."""
    project = snapshot.project
    if project and specifiers(project.python) is None:
        project.unread.append(f"Python {project.python} was not understood")
        project.python = ""
    return snapshot


@cache
def _adapter() -> TypeAdapter[Snapshot]:
    return TypeAdapter(Snapshot)
