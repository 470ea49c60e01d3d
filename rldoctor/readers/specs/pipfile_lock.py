"""Pipfile.lock, which is JSON."""

import json
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Spec
from rldoctor.readers.specs.pipfile import read_sections
from rldoctor.readers.specs.toml_files import expected_layout
from rldoctor.readers.specs.toml_lines import Lines


def read(text: str, path: Path, includes: Includes) -> Spec:
    try:
        document = json.loads(text)
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from error
    with expected_layout(path):
        meta = document.get("_meta", {})
        spec = read_sections(document, Lines(text, path), meta.get("sources", []), meta.get("requires", {}))
    spec.complete = True
    return spec
