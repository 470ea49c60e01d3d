"""The ways in which a search, or one step of it, ends early."""

import re

from rldoctor.installers.source_archives import failed_build
from rldoctor.installers.uv import UvError


class SearchStoppedError(Exception):
    """The search cannot go on. Its message completes the sentence "The search stopped because ..."."""


class OutOfTimeError(SearchStoppedError):
    def __init__(self) -> None:
        super().__init__("its time ran out; a longer --budget lets it go on")


class RefusedError(Exception):
    """One candidate cannot be tried: it does not resolve, or it is not ours to make."""


class UnbuildableError(RefusedError):
    def __init__(self, name: str, version: str) -> None:
        super().__init__(f"{name} {version} has no wheel, and does not build")
        self.name, self.version = name, version


def meaning_of(error: UvError) -> Exception:
    """What a failure of uv means for the search."""
    said = " ".join(str(error).split())
    if error.timed_out:
        return OutOfTimeError()
    if "No space left" in said:
        return SearchStoppedError("the disk is full")
    if (build := failed_build(error)) and build.version:
        return UnbuildableError(build.name, build.version)
    if error.unsatisfiable and not re.search(r"could not be queried|network was disabled", said):
        return RefusedError("no set of releases allows it")
    if re.search(
        r"Failed to (fetch|download|read)|error sending request|could not be queried|network was|malformed", said
    ):
        return SearchStoppedError(f"the package index cannot be used: {error.reason[:300]}")
    return RefusedError(error.reason[:200])
