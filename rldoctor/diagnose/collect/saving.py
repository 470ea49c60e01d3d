"""A snapshot as JSON. Writing needs only the standard library, so a cluster's nodes can do it."""

import json
from dataclasses import asdict
from datetime import datetime, timezone

from rldoctor import __version__
from rldoctor.base.text.secrets import without_secrets
from rldoctor.model.snapshot import Snapshot

FORMAT_VERSION = 1


def encode(snapshot: Snapshot) -> str:
    taken = datetime.now(timezone.utc).isoformat(timespec="seconds")
    document = {"format": FORMAT_VERSION, "rldoctor": __version__, "taken": taken, "snapshot": asdict(snapshot)}
    return without_secrets(json.dumps(document, indent=1)) + "\n"
