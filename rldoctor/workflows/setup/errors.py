"""How a step says that the set-up can't go on."""

from dataclasses import replace

from rldoctor.installers.uv_errors import IndexUnavailableError, TimedOutError, UvError
from rldoctor.model.findings import Finding, Fix
from rldoctor.workflows.setup.steering import Steering


class SetupError(Exception):
    def __init__(self, title: str, cause: str, fix: Fix | None = None, id: str = "setup-failed") -> None:
        super().__init__(title)
        self.finding = Finding("error", title, cause, fix, id=id)


def finding_for(error: Exception, steering: Steering) -> Finding:
    """Say why the set-up stopped, with the next command to try."""
    if isinstance(error, SetupError):
        fix = steering.again("choose a release yourself, or do without one", "--with", "NAME==VERSION")
        return replace(error.finding, fix=error.finding.fix or fix)
    if isinstance(error, TimedOutError):
        fix = steering.again("give it longer; what was fetched is kept", "--budget", "1h")
        return Finding("error", "The time ran out", "--budget covers all of the set-up.", fix, id="setup-failed")
    if isinstance(error, IndexUnavailableError):
        fix = steering.again("check the network and the index's settings, and try again")
        return Finding("error", "A package index could not be asked", error.reason, fix, id="index-unreachable")
    fix = steering.again("put that right and try again")
    if isinstance(error, UvError):
        return Finding("error", "The packages could not be installed", error.reason, fix, id="setup-failed")
    return Finding("error", "The environment could not be written", f"{error}.", fix, id="setup-failed")
