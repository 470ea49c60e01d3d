"""What the observers of a run have written down, read from outside."""

import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rldoctor.base import probes
from rldoctor.base.system.folders import is_within, names_in
from rldoctor.base.text.reading import peek

_LARGEST_RECORD = 8 << 20
_DUMPED_FRAME = re.compile(r'  File "(.+)", line (\d+) in (\S+)')
# A thread that has one of these files on its stack is getting ready, which proves nothing about the program.
_PREPARATIONS = {
    "compiling": re.compile(
        r"/(jax/(_src/)?(compiler|interpreters/(mlir|partial_eval))\.py|torch/_inductor/(compile_fx|codecache)\.py"
        r"|torch/_dynamo/convert_frame\.py|torch/utils/cpp_extension\.py|triton/compiler/|numba/core/compiler"
        r"|tensorflow/python/framework/func_graph\.py|warp/(_src/)?build\.py|Cython/|distutils/command/build_ext\.py)"
    ),
    "downloading": re.compile(
        r"/(urllib/request\.py|huggingface_hub/file_download\.py|torch/hub\.py|gdown/|pooch/|requests/models\.py"
        r"|tensorflow_datasets/core/download/)"
    ),
    "importing": re.compile(r"^<frozen importlib\._bootstrap"),
}


class Place(NamedTuple):
    file: str
    line: int
    function: str


Stack = list[Place]  # from the outermost frame to the innermost


class Counts(NamedTuple):
    steps: int = 0
    updates: int = 0
    compiled_calls: int = 0


@dataclass
class Record:
    """The latest word from one Python process. probes/observer/record.py writes it."""

    name: str
    pid: int
    parent: int
    began: float
    time: float
    prefix: str
    forked: bool
    ended: bool
    program: list[str]
    counts: dict[str, Any]
    modules: list[str]
    stacks: list[Stack]  # the main thread's comes first
    deaths: list[dict[str, Any]] = field(default_factory=list)
    killed_children: list[int] = field(default_factory=list)
    lineage: list[int] = field(default_factory=list)  # the ids of the Python processes above it
    missed_imports: list[str] = field(default_factory=list)
    observer_thread: int | None = None
    stacks_signal: int | None = None
    profile: dict[str, Any] | None = None  # probes/observer/profiler.py writes it

    @property
    def preparation(self) -> str | None:
        """What its main thread is doing to get ready, if it is."""
        files = [place.file.replace("\\", "/") for place in self.stacks[0]]
        for name, pattern in _PREPARATIONS.items():
            if any(map(pattern.search, files)):
                return name
        return None


class Records:
    """The records of all processes of one run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._by_name: dict[str, Record] = {}
        self._by_pid: dict[int, Record] = {}
        self._texts: dict[str, str] = {}

    def refresh(self) -> None:
        for file_name in names_in(str(self.folder)):
            name, _, suffix = file_name.partition(".")
            if suffix == "record":
                with contextlib.suppress(ValueError, SyntaxError):  # on Windows, it is being replaced
                    self._read(name, peek(self.folder / file_name, _LARGEST_RECORD))

    def _read(self, name: str, text: str) -> None:
        if self._texts.get(name) == text:
            return
        record = Record(name, **probes.literal(text))
        record.stacks = [_without_ours([Place(*frame) for frame in stack]) for stack in record.stacks]
        self._by_name[name], self._by_pid[record.pid], self._texts[name] = record, record, text

    @property
    def all(self) -> list[Record]:
        """In the order in which the processes began."""
        return sorted(self._by_name.values(), key=lambda record: record.began)

    def has_python_parent(self, record: Record) -> bool:
        """Whether a Python process of the run started it directly, with no shell or launcher between them."""
        return record.parent in self._by_pid

    def is_a_vector_worker(self, record: Record) -> bool:
        """Such a process takes the very steps that its parent has counted."""
        return any(self._by_pid[pid].counts["vector_steps"] for pid in record.lineage if pid in self._by_pid)

    def steps_per_second(self) -> float | None:
        """Add up the speeds of the processes that step, each from its first step to its last."""
        speeds = []
        for record in self._by_name.values():
            seconds = record.counts["last_step_ended"] - record.counts["first_step_began"]
            if record.counts["steps"] and seconds > 0 and not self.is_a_vector_worker(record):
                speeds.append(record.counts["steps"] / seconds)
        return sum(speeds) or None

    def counts(self) -> Counts:
        steps = updates = gradients = compiled_calls = 0
        for record in self._by_name.values():
            own = record.counts
            if own["steps"] and not self.is_a_vector_worker(record):
                steps += own["steps"]
            updates += own["updates"]
            gradients += own["gradients"]
            compiled_calls += own["compiled_calls"]
        return Counts(steps, updates or gradients, compiled_calls)

    def device(self) -> str | None:
        devices = sorted({record.counts["device"] for record in self._by_name.values()} - {None})
        gpus = [device for device in devices if device != "cpu"]
        return next(iter(gpus or devices), None)

    def missed_imports(self) -> list[str]:
        names: list[str] = []
        for record in self.all:
            names += [name for name in record.missed_imports if name not in names]
        return names

    def modules(self) -> set[str]:
        return {module for record in self._by_name.values() for module in record.modules}

    def crash_of(self, record: Record) -> str:
        """Give what faulthandler wrote about a fatal signal."""
        return peek(self.folder / f"{record.name}.crash")

    def dumped_stack(self, record: Record) -> Stack:
        """Give the main thread's stack as faulthandler last wrote it, for a process that native code has frozen."""
        main_thread = peek(self.folder / f"{record.name}.stacks").split("(most recent call first)")[-1]
        places = [Place(file, int(line), function) for file, line, function in _DUMPED_FRAME.findall(main_thread)]
        return _without_ours(places[::-1])


def is_ours(file: str) -> bool:
    folders = (probes.OBSERVER_FOLDER, probes.STARTUP_FOLDER)
    return file == probes.script("notebook") or any(is_within(file, folder) for folder in folders)


def _without_ours(stack: Stack) -> Stack:
    return [place for place in stack if not is_ours(place.file)]
