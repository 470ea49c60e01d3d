"""How much some releases would download."""

import os
from collections.abc import Sequence
from http.client import HTTPException
from urllib.request import Request, urlopen

from rldoctor.base.system.processes import in_parallel
from rldoctor.installers.resolver import Query, Release, Target, look_up
from rldoctor.installers.uv import Sources
from rldoctor.installers.uv_errors import UvError


def download_bytes(pins: Sequence[str], target: Target, sources: Sources) -> int | None:
    """Give the size of the files, if the index states them all. Those in uv's cache are not fetched again."""
    if not pins:
        return 0
    try:
        releases = look_up(Query(pins, with_dependencies=False, may_build=not target.version, sources=sources), target)
    except UvError:
        return None
    sizes = in_parallel(size_of, releases, 8)
    return sum(sizes) if all(sizes) else None


def size_of(release: Release) -> int:
    """Give the bytes of the file that would be fetched, or 0 if they are not known."""
    file = release.file
    try:
        if "size" in file or "path" in file:
            return int(file.get("size") or os.path.getsize(file["path"]))
        with urlopen(Request(file["url"], method="HEAD"), timeout=5) as reply:
            return int(reply.headers["Content-Length"])
    except (OSError, HTTPException, KeyError, TypeError, ValueError):
        return 0
