"""Which files a distribution installed."""

import csv
import os
from typing import NamedTuple


class Entry(NamedTuple):
    path: str  # relative to the distribution's location, with forward slashes
    digest: str
    size: int | None


def parse_record(text: str) -> tuple[list[Entry], int]:
    """Return the entries of a RECORD file, and how many of its lines make no sense."""
    entries = []
    bad = 0
    # torch alone has twelve thousand lines, so whatever can be done once is done to the whole text.
    has_quotes = '"' in text
    has_garbage = "\0" in text or "\ufffd" in text
    for line in text.replace("\\", "/").splitlines():
        try:
            if has_quotes and '"' in line:
                path, digest, size = next(csv.reader([line]))
            else:
                path, digest, size = line.rsplit(",", 2)
            if not path or (has_garbage and ("\0" in path or "\ufffd" in path)):
                raise ValueError(path)
            entries.append(Entry(path, digest, int(size) if size else None))
        except (ValueError, csv.Error):
            if line.strip():
                bad += 1
    return entries, bad


def parse_installed_files(text: str, metadata: str) -> list[Entry]:
    """Return the entries of the older form, whose paths are relative to the egg-info folder."""
    folder = os.path.basename(metadata)
    entries = []
    for line in text.splitlines():
        if line and "\0" not in line:
            path = os.path.normpath(os.path.join(folder, line))
            entries.append(Entry(path.replace("\\", "/"), "", None))
    return entries
