"""The file in which this process says what it is doing. A thread writes it anew a few times a second."""

import _thread
import atexit
import os
import sys
import time

from .frameworks import device_in_use
from .hooks import looking_like
from .tally import counts

MYPY = False
if MYPY:
    from typing import Any, Callable

_BEAT_SECONDS, _LONGEST_PAUSE, _DEEPEST_STACK, _MOST_THREADS = 0.25, 3.0, 200, 8
_LINEAGE, _MOST_ANCESTORS = "RLDOCTOR_LINEAGE", 8
# Taken now, before gevent, a test's mock or our own diversion of writes can replace them.
_open, _write, _close, _replace, _getpid = os.open, os.write, os.close, os.replace, os.getpid
_sleep, _now, _start_thread, _thread_id = time.sleep, time.time, _thread.start_new_thread, _thread.get_ident

facts = {}  # type: dict[str, Any]
before_saving = []  # type: list[Callable[[], None]]
after_fork = []  # type: list[Callable[[], None]]
_own = {}  # type: dict[str, Any]


def begin(folder: str, is_trial: bool) -> None:
    """In a real run, a process that neither steps nor learns gets no thread and no file. See `wake`."""
    _own.update(folder=folder, is_trial=is_trial)
    _begin_process(forked=False)
    atexit.register(_end)
    os._exit = _ending_first(os._exit)
    if hasattr(os, "fork"):
        os.fork = _following(os.fork)


def path(suffix: str) -> str:
    return os.path.join(_own["folder"], "{}.{}".format(_own["name"], suffix))


def create(suffix: str) -> int:
    """Open a file of this process's own for writing, and give its descriptor."""
    return _open(path(suffix), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)


def _begin_process(forked: bool) -> None:
    pid = _getpid()
    _own.update(name="{}-{:.0f}".format(pid, _now() * 1000), lock=_thread.allocate_lock(), main=_thread_id())
    _own["is_awake"] = False
    facts.clear()
    facts.update(pid=pid, parent=os.getppid(), began=_now(), prefix=sys.prefix, forked=forked, ended=False)
    # A fork server or a shell may stand between a worker and its owner, and neither writes a record.
    facts["lineage"] = [int(word) for word in os.environ.get(_LINEAGE, "").split() if word.isdigit()][-_MOST_ANCESTORS:]
    os.environ[_LINEAGE] = " ".join(map(str, facts["lineage"] + [pid]))
    if _own["is_trial"]:
        wake()


def wake() -> None:
    if not _own["is_awake"]:
        _own["is_awake"] = True
        save()
        _start_thread(_beat, ())


def _beat() -> None:
    if hasattr(_thread, "get_native_id"):
        facts["observer_thread"] = _thread.get_native_id()
    pause = _BEAT_SECONDS
    while not facts["ended"]:
        _sleep(pause)
        pause = pause if _own["is_trial"] else min(1.5 * pause, _LONGEST_PAUSE)
        save()


def _following(fork: "Callable[[], int]") -> "Any":
    def followed_fork() -> int:
        pid = fork()
        if pid == 0:
            counts.clear()
            try:
                _begin_process(forked=True)
                for action in after_fork:
                    action()
            except Exception:
                pass
        return pid

    return looking_like(fork, followed_fork)


def _ending_first(leave: "Callable[[int], Any]") -> "Any":
    """Workers end through os._exit, which skips atexit."""

    def end_and_leave(status: int) -> None:
        _end()
        leave(status)

    return looking_like(leave, end_and_leave)


def _end() -> None:
    facts["ended"] = True
    save()


def save() -> None:
    # With a time limit, since a signal's handler may get here while its own thread holds the lock.
    if facts.get("pid") != _getpid() or not _own["is_awake"] or not _own["lock"].acquire(True, 1):
        return
    try:
        for action in before_saving:
            action()
        text = ascii(dict(facts, **_state()))
        descriptor = create("new")
        try:
            _write(descriptor, text.encode())
        finally:
            _close(descriptor)
        _replace(path("new"), path("record"))
    except Exception:  # the folder is full or gone, or on Windows the doctor is reading; the next beat tries again
        pass
    finally:
        _own["lock"].release()


def _state() -> "dict[str, Any]":
    if _own.get("module_count") != len(sys.modules):
        _own["module_count"] = len(sys.modules)
        _own["modules"] = sorted({".".join(name.split(".")[:2]) for name in list(sys.modules)})
    frames = sys._current_frames()
    main = frames.pop(_own["main"], None)
    frames.pop(_thread_id(), None)
    return {
        "time": _now(),
        "program": list(getattr(sys, "argv", [])[:3]),
        "counts": dict(vars(counts), device=device_in_use()),
        "modules": _own["modules"],
        "stacks": [stack_of(frame) for frame in [main, *list(frames.values())[:_MOST_THREADS]]],
    }


def stack_of(frame: "Any") -> "list[tuple[str, int, str]]":
    """Give each frame's file, line and function, from the outermost to the innermost."""
    stack = []  # type: list[tuple[str, int, str]]
    while frame is not None and len(stack) < _DEEPEST_STACK:
        stack.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return stack[::-1]
