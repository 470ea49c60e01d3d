"""Holding a requirement on a branch of a git repository to the commit of the project's day."""

import os
import re
import tempfile
from dataclasses import replace
from datetime import date

from rldoctor.base.system import processes
from rldoctor.model.project import Need

_SOURCE = re.compile(r"git\+(?P<address>\w+://(?:[^/@]*@)?[^@#]+)(?:@(?P<revision>[^#]+))?(?P<fragment>#.*)?")
_SECONDS = 300


def at_commit_of(need: Need, day: date) -> Need:
    """A tag or a commit stays as it is. So does a repository that can't be read, about which the resolver says more."""
    source = _SOURCE.fullmatch(need.source)
    if not source or re.fullmatch(r"[\da-f]{40}", source["revision"] or ""):
        return need
    branch = f"refs/heads/{source['revision']}" if source["revision"] else "HEAD"
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        _git("clone", "--quiet", "--bare", "--filter=tree:0", "--", source["address"], folder)
        commit = _git("-C", folder, "rev-list", "-1", "--first-parent", f"--before={day}T23:59:59-12:00", branch, "--")
    if not commit:
        return need
    return replace(need, source=f"git+{source['address']}@{commit}{source['fragment'] or ''}")


def names_revision(need: Need) -> bool:
    source = _SOURCE.fullmatch(need.source)
    return bool(source and source["revision"])


def _git(*arguments: str) -> str:
    variables = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    done = processes.run(["git", *arguments], timeout=_SECONDS, env={**variables, "GIT_TERMINAL_PROMPT": "0"})
    return done.stdout.strip() if done.ok else ""
