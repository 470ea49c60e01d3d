"""A program that was run, and how it failed. Probes, logs, `watch` and `--run` all give the same facts."""

import re
from dataclasses import dataclass, field
from typing import Literal

Ending = Literal["ok", "raised", "crashed", "hung", "skipped"]
Outcome = Literal["finished", "training", "running", "unproven", "stalled", "failed"]
# What kept a run from showing that the program works, where that is no fault of the program's or of its packages.
Obstacle = Literal["time", "input", "other-environment", "denied-write", "short-of-failure", "lost-gpu"]
CodeOrigin = Literal["package", "user", "python"]
CRASH = "Fatal Python error"  # the type of the Raised that stands for a fatal signal
_COMPLAINT = re.compile(r"(?i:error|fatal|fail|assert|cannot|could not|invalid|unknown|what\(\))|(^|: )F[\d ]")
_MOST_LAST_LINES = 5


@dataclass(frozen=True)
class Command:
    """The user's own command, and how long it is observed."""

    words: tuple[str, ...]
    seconds: float = 60.0  # not counting the time in which it imports, downloads or compiles
    folder: str = "."
    patience: float = 600.0  # how much longer it may take to show whether it works
    earlier_failure: "Run | None" = None  # to count as cured, it must get past the place where this run failed
    edits: tuple[tuple[str, str], ...] = ()  # paths with the texts that the trial is to find in them
    needs_display: bool = False  # its trials get a virtual one
    written_words: tuple[str, ...] = ()  # for a line that a shell runs, the words of that line

    @property
    def mentions(self) -> tuple[str, ...]:
        """The words that may name the program and its files."""
        return self.written_words or self.words


@dataclass
class Frame:
    file: str
    line: int
    function: str = ""
    code: str = ""
    origin: CodeOrigin = "user"
    module: str = ""  # its dotted name, in an installed package
    distribution: str | None = None
    imports: list[str] = field(default_factory=list)  # the other distributions that its file imports


@dataclass
class Raised:
    """One exception, with its frames from the outermost to the innermost."""

    type: str
    message: str = ""
    frames: list[Frame] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


@dataclass
class Failure:
    command: list[str] = field(default_factory=list)
    chain: list[Raised] = field(default_factory=list)  # the first cause first; empty if there was no traceback
    output: str = ""  # the end of what it printed
    ending: str = ""  # such as "exited with status 1"
    definer: str | None = None  # the distribution that defines the class or function which lacked something
    obstacle: Obstacle | None = None

    @property
    def exception(self) -> Raised | None:
        """The exception that ended the program."""
        return self.chain[-1] if self.chain else None

    @property
    def is_in_forked_worker(self) -> bool:
        return any(frame.file.endswith("popen_fork.py") and frame.function == "_launch" for frame in self.frames)

    @property
    def is_crash(self) -> bool:
        return bool(self.exception and self.exception.type == CRASH)

    @property
    def last_words(self) -> str:
        """What native code said just before it crashed, if that reads like a complaint. The crash says only how."""
        if not self.is_crash:
            return ""
        lines = [line.strip() for line in self.output.rpartition(CRASH)[0].splitlines() if line.strip()]
        for line in reversed(lines[-_MOST_LAST_LINES:]):
            if _COMPLAINT.search(line):
                return line[:300]
        return ""

    @property
    def frames(self) -> list[Frame]:
        """The way from the program's start to the first cause, which was raised below the frames that caught it."""
        return [frame for raised in reversed(self.chain) for frame in raised.frames]

    @property
    def distributions(self) -> list[str]:
        """The distributions whose code was running, innermost first."""
        return list(dict.fromkeys(frame.distribution for frame in reversed(self.frames) if frame.distribution))

    @property
    def libraries_in_use(self) -> list[str]:
        """The distributions in the traceback, innermost first, then those that the user's files import."""
        imported = (name for frame in self.frames if frame.origin == "user" for name in frame.imports)
        return list(dict.fromkeys([*self.distributions, *imported]))

    @property
    def summary(self) -> str:
        """One line, without the path that an import error ends with."""
        if not self.exception:
            return f"it {self.ending or 'failed'}"
        return re.sub(r" \([^()]*\.py\)$", "", str(self.exception).splitlines()[0])[:300]


@dataclass
class Run:
    """What happened when the user's command was run."""

    command: list[str]
    seconds: float = 0.0
    outcome: Outcome = "finished"
    failure: Failure | None = None  # every outcome that does not work has one; a stall's frames are where it stood
    working_seconds: float = 0.0  # without the time in which it imported, downloaded, compiled or stood still
    steps: int | None = None
    updates: int | None = None
    steps_per_second: float | None = None
    device: str | None = None  # such as cpu or cuda:0
    imported: list[str] = field(default_factory=list)  # distributions
    missed_imports: list[str] = field(default_factory=list)  # modules that its libraries did without, latest last
    writes: list[str] = field(default_factory=list)  # the first of the paths that it would have changed
    write_count: int = 0
    isolation: str = ""  # what kept those changes from the real files

    @property
    def works(self) -> bool:
        return self.outcome in ("finished", "training", "running")

    @property
    def used_gpu(self) -> bool:
        return self.device not in (None, "cpu")


@dataclass
class MissingName:
    """A name that one distribution's source takes from another, whose installed release does not have it."""

    user: str
    module: str
    line: int
    owner: str
    name: str  # dotted, such as jax.tree_map
    share_broken: float = 0.0  # of the user's modules, which can't be imported because of it
    at_first_step: bool = False  # it is used in a `reset` or `step`
