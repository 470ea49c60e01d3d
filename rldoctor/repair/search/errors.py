"""The ways in which a search, or one step of it, ends early."""

from rldoctor.installers import uv_errors


class SearchStoppedError(Exception):
    """The search cannot go on. Its message completes the sentence "The search stopped because ..."."""


class OutOfTimeError(SearchStoppedError):
    def __init__(self) -> None:
        super().__init__("its time ran out; a longer --budget lets it go on")


class RefusedError(Exception):
    """One candidate cannot be tried: it does not resolve, or it is not ours to make."""


class OutOfBoundsError(RefusedError):
    """It crosses a limit in the project's own files, so it waits until all else has been tried."""


class UnbuildableError(RefusedError):
    def __init__(self, name: str, version: str) -> None:
        super().__init__(f"{name} {version} has no wheel, and does not build")
        self.name = name
        self.version = version


def meaning_of(error: uv_errors.UvError) -> Exception:
    """Say what a failure of uv means for the search."""
    if isinstance(error, uv_errors.TimedOutError):
        return OutOfTimeError()
    if isinstance(error, uv_errors.DiskFullError):
        return SearchStoppedError("the disk is full")
    if isinstance(error, uv_errors.IndexUnavailableError):
        return SearchStoppedError(f"the package index cannot be used: {error.reason[:300]}")
    if isinstance(error, uv_errors.BuildError) and error.version:
        return UnbuildableError(error.name, error.version)
    if isinstance(error, uv_errors.ConflictError):
        return RefusedError("no set of releases allows it")
    return RefusedError(error.reason[:200])
