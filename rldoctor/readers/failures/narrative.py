"""A failure's blame, put into sentences."""

import os
from collections.abc import Callable

from rldoctor.model.failure import Frame
from rldoctor.readers.failures.blame import Blame

Namer = Callable[[str], str]  # gives a distribution's name, with its version where that is known


def place(frame: Frame) -> str:
    file = frame.module or os.path.basename(frame.file.replace("\\", "/"))
    return f"{file}, line {frame.line}" if frame.line else file


def who(frame: Frame | None, named: Namer = str) -> str:
    if frame is None:
        return "the program"
    return named(frame.distribution) if frame.distribution else "your code"


def headline(blame: Blame) -> str:
    caller, absence = who(blame.caller), blame.absence
    if blame.absent_module:
        return f"{caller} imports {blame.absent_module}, which is not installed"
    if absence and blame.callee:
        return f"{caller} uses {absence}, which this {blame.callee} does not have"
    if blame.in_users_code and blame.caller:
        return f"your own code fails, in {place(blame.caller)}"
    raised_in = blame.callee or blame.calling_package
    kind = blame.failure.exception.type.rpartition(".")[2] if blame.failure.exception else ""
    return f"{raised_in} raises {kind}" if raised_in and kind else f"the program fails: {blame.failure.summary[:80]}"


def account(blame: Blame, named: Namer = str) -> str:
    """Which package called which, and where. It is empty if the frames do not tell."""
    caller, absence, callee = blame.caller, blame.absence, blame.callee
    subject = f"{who(caller, named)} ({place(caller)})" if caller else "the program"
    subject = subject if caller and caller.distribution else subject[0].upper() + subject[1:]
    if absence and callee:
        return f"{subject} uses {absence}, and {named(callee)} does not have it."
    if blame.absent_module:
        return f"{subject} imports {blame.absent_module}."
    if callee:
        return f"{subject} called {named(callee)}, which raised it."
    return f"{subject} raised it." if caller else ""
