"""Every failure in a snapshot, from the probes and from the user's command, in the one form that rules read."""

from dataclasses import dataclass

from rldoctor.base.system.processes import shell_line
from rldoctor.model.failure import Failure, Frame, Raised
from rldoctor.model.snapshot import Probe, Snapshot
from rldoctor.readers.failures.blame import Blame, assign_blame


@dataclass(frozen=True)
class Incident:
    blame: Blame
    probe: Probe | None = None  # None for the user's own command

    @property
    def failure(self) -> Failure:
        return self.blame.failure

    @property
    def action(self) -> str:
        """What was being done, as the subject of a sentence."""
        if self.probe is None:
            return f"`{shell_line(self.failure.command)}`"
        if self.probe.stage == "import":
            return f"`import {self.probe.module}`"
        return f"A first use of {self.probe.module}"

    @property
    def evidence(self) -> tuple[str, ...]:
        last_lines = self.failure.output.strip().splitlines()[-8:]
        if not last_lines:
            return (self.failure.summary,)
        return tuple(line[:240] for line in last_lines)

    @property
    def involved(self) -> tuple[str, ...]:
        """The distribution that suffers, then the others that the traceback names."""
        first = self.probe.distribution if self.probe else self.blame.calling_package
        names = [first, self.blame.callee, *self.failure.distributions]
        return tuple(dict.fromkeys(name for name in names if name))


def find_incidents(snapshot: Snapshot) -> list[Incident]:
    """List the command's failure, then the probes'. A probe that failed as the command did is left out."""
    incidents = []
    own = snapshot.run.failure if snapshot.run and snapshot.run.outcome == "failed" else None
    if own:
        incidents.append(Incident(assign_blame(own, snapshot.distributions)))
    for probe in snapshot.probes:
        if not probe.failed or probe.starved or probe.wrong_numbers:
            continue
        failure = probe.failure or _stored_failure(probe)
        if not own or failure.summary != own.summary:
            incidents.append(Incident(assign_blame(failure, snapshot.distributions), probe))
    return incidents


def _stored_failure(probe: Probe) -> Failure:
    """Rebuild a probe's failure.

    A snapshot of the first release holds only a probe's error line and the names in its traceback.
    """
    if probe.outcome != "raised":
        return Failure(output=probe.output, ending=probe.error.removeprefix("the process "))
    kind, _, message = probe.error.partition(": ")
    frames = [Frame("", 0, origin="package", distribution=name) for name in reversed(probe.blamed)]
    return Failure(chain=[Raised(kind, message, frames)], output=probe.output)
