"""Who called whom when a program failed. This holds for any package, and needs no table."""

from collections.abc import Sequence
from dataclasses import dataclass

from rldoctor.matrices import lookup
from rldoctor.model.failure import Failure, Frame
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Distribution
from rldoctor.readers.failures.absences import Absence, find_absence
from rldoctor.readers.failures.owners import provider_of

# No release of a dependency makes a line of the user's raise these, or stop raising them.
_PLAIN_BUGS = ("NameError", "UnboundLocalError", "ZeroDivisionError", "SyntaxError", "IndentationError", "TabError")
# These come from the machine or from the program's inputs, whichever code meets them.
_CIRCUMSTANCES = ("MemoryError", "KeyboardInterrupt", "OutOfMemoryError", "URLError", "ConnectionRefusedError")
_SYSTEM_ERRORS = ("[Errno 12]", "[Errno 13]", "[Errno 24]", "[Errno 28]", "[Errno 30]", "[Errno 98]", "[Errno 122]")


@dataclass(frozen=True)
class Blame:
    failure: Failure
    caller: Frame | None  # the innermost line outside the callee
    callee: str | None  # the distribution that lacks something, or else the one that raised
    absence: Absence | None

    @property
    def calling_package(self) -> str | None:
        return self.caller.distribution if self.caller else None

    @property
    def absent_module(self) -> str | None:
        """A module that no installed distribution holds, as opposed to one that a release has dropped."""
        if self.absence and self.absence.kind == "module" and not self.callee:
            return self.absence.name
        return None

    @property
    def in_users_code(self) -> bool:
        """Whether a line of the user's raised, with nothing that points at a package or at Python's version."""
        if self.callee or not self.caller or self.caller.origin != "user":
            return False
        return not (self.absence and self.absence.importable) and not self.is_circumstance

    @property
    def is_plain_bug(self) -> bool:
        exception = self.failure.exception
        kinds = (*_PLAIN_BUGS, "FileNotFoundError")
        return self.in_users_code and exception is not None and exception.type in kinds

    @property
    def is_circumstance(self) -> bool:
        """Whether the machine, and not any release, is the cause: a full disk, say."""
        exception = self.failure.exception
        if self.failure.obstacle:
            return True
        if not exception:
            return False
        return exception.type.endswith(_CIRCUMSTANCES) or exception.message.startswith(_SYSTEM_ERRORS)


def assign_blame(failure: Failure, distributions: Sequence[Distribution] = ()) -> Blame:
    """Work out the caller and the callee of a failure, whose frames must already have their owners."""
    absence, raised = find_absence(failure) or (None, failure.exception)
    all_frames = raised.frames if raised else []
    frames = [frame for frame in all_frames if frame.origin != "python"]
    innermost = frames[-1].distribution if frames else None
    if absence is None:
        callee = innermost
    elif absence.importable:
        callee = _holder(absence, distributions)
    else:
        # An object's own __getattr__ raises inside the callee; a plain lookup or call raises in the caller.
        forwarded = frames and frames[-1].function.endswith("__getattr__")
        callee = failure.definer or (innermost if forwarded else None)
    return Blame(failure, _innermost_outside(callee, frames), callee, absence)


def _innermost_outside(callee: str | None, frames: list[Frame]) -> Frame | None:
    for frame in reversed(frames):
        if not callee or lookup.family(frame.distribution or "") != lookup.family(callee):
            return frame
    return None


def _holder(absence: Absence, distributions: Sequence[Distribution]) -> str | None:
    """Name the distribution that is there, but lacks the module or the name."""
    module = absence.holder or absence.name
    if not distributions:  # a pasted log: the module's own name has to do
        is_there = absence.kind == "name" or "." in module
        if not is_there:
            return None
        return lookup.distribution_of(module) or normalised(module.partition(".")[0])
    provider = provider_of(module, distributions)
    listed = lookup.distribution_of(module)
    if not provider:
        return None
    if absence.kind == "module" and listed and lookup.family(listed) != lookup.family(provider.name):
        return None  # another member of a namespace, such as google.protobuf, is missing
    return provider.name
