"""Holding a requirement on a branch of a git repository to the commit of the project's day."""

import os
import re
import tempfile
from dataclasses import replace
from datetime import date

from rldoctor.base.system import processes
from rldoctor.model.project import Need

_SOURCE = re.compile(r"git\+(?P<address>\w+://(?:[^/@]*@)?[^@#]+)(?:@(?P<revision>[^#]+))?(?P<fragment>#.*)?")
_COMMIT = re.compile(r"[\da-f]{40}")
_SECONDS = 300


def at_commit_of(need: Need, day: date) -> Need:
    """Return the need with its branch replaced by the commit that the branch had reached on that day.

    A tag or a commit stays as it is. So does a repository that can't be read, about which the resolver says more.
    """
    source = _SOURCE.fullmatch(need.source)
    if not source or _COMMIT.fullmatch(source["revision"] or ""):
        return need
    branch = f"refs/heads/{source['revision']}" if source["revision"] else "HEAD"
    end_of_day = f"{day}T23:59:59-12:00"  # in the time zone where the day ends last
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        _git("clone", "--quiet", "--bare", "--filter=tree:0", "--", source["address"], folder)
        commit = _git("-C", folder, "rev-list", "-1", "--first-parent", f"--before={end_of_day}", branch, "--")
    if not commit:
        return need
    return replace(need, source=f"git+{source['address']}@{commit}{source['fragment'] or ''}")


def names_revision(need: Need) -> bool:
    source = _SOURCE.fullmatch(need.source)
    return bool(source and source["revision"])


def _git(*arguments: str) -> str:
    """Run git and return its output, which is empty if it failed."""
    variables = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    done = processes.run(["git", *arguments], timeout=_SECONDS, env={**variables, "GIT_TERMINAL_PROMPT": "0"})
    return done.stdout.strip() if done.ok else ""
