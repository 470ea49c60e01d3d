"""How much a plan would download."""

import os
import tempfile
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from rldoctor.base.system.processes import in_parallel
from rldoctor.base.text.reading import parse_toml
from rldoctor.installers.uv import UvError, run_uv
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.plan import Plan


def download_bytes(plan: Plan, snapshot: Snapshot) -> int | None:
    """The size of the wheels, if the index states them all. Those in uv's cache are not fetched again."""
    if not plan.downloads:
        return 0
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        wanted = Path(folder, "wanted.in")
        wanted.write_text("\n".join(change.pin for change in plan.downloads))
        arguments = ["pip", "compile", os.fspath(wanted), "--no-deps", "--format=pylock.toml"]
        try:
            lock = run_uv(
                [*arguments, f"--python={snapshot.interpreter.executable}"],
                prefix=snapshot.interpreter.prefix,
                index=plan.index,
            )
        except UvError:
            return None
    packages = parse_toml(lock, "uv's output").get("packages", [])
    sizes = in_parallel(_size, [(each.get("wheels") or [each.get("sdist", {})])[-1] for each in packages], 8)
    return sum(sizes) if all(sizes) else None


def _size(file: dict[str, Any]) -> int:
    try:
        if "size" in file or "path" in file:
            return int(file.get("size") or os.path.getsize(file["path"]))
        with urlopen(Request(file["url"], method="HEAD"), timeout=5) as reply:
            return int(reply.headers["Content-Length"])
    except (OSError, HTTPException, KeyError, TypeError, ValueError):
        return 0
