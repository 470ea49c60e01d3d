"""A failure's blame, put into sentences."""

import os
from collections.abc import Callable

from rldoctor.base.text.wording import shortened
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
    caller = who(blame.caller)
    if blame.absent_module:
        return f"{caller} imports {blame.absent_module}, which is not installed"
    if blame.absence and blame.callee:
        return f"{caller} uses {blame.absence}, which this {blame.callee} does not have"
    if blame.failure.is_crash:
        crashed = blame.callee or blame.calling_package or "the program"
        # Native logs put a time, a file and a line number before the closing bracket.
        words = blame.failure.last_words.rpartition("] ")[2]
        return f"{crashed} crashes: {shortened(words, 90)}" if words else f"{crashed} crashes in native code"
    if blame.in_users_code and blame.caller:
        return f"your own code fails, in {place(blame.caller)}"
    raised_in = blame.callee or blame.calling_package
    kind = blame.failure.exception.type.rpartition(".")[2] if blame.failure.exception else ""
    if raised_in and kind:
        return f"{raised_in} raises {kind}"
    return f"the program fails: {blame.failure.summary[:80]}"


def account(blame: Blame, named: Namer = str) -> str:
    """Say which package called which, and where. The text is empty if the frames do not tell."""
    subject = _subject(blame.caller, named)
    if blame.absence and blame.callee:
        return f"{subject} uses {blame.absence}, and {named(blame.callee)} does not have it."
    if blame.absent_module:
        return f"{subject} imports {blame.absent_module}."
    if blame.callee:
        return f"{subject} called {named(blame.callee)}, which raised it."
    if blame.caller:
        return f"{subject} raised it."
    return ""


def _subject(caller: Frame | None, named: Namer) -> str:
    """Name the caller at the start of a sentence. A distribution's name keeps its own case."""
    if not caller:
        return "The program"
    subject = f"{who(caller, named)} ({place(caller)})"
    if caller.distribution:
        return subject
    return subject[0].upper() + subject[1:]
