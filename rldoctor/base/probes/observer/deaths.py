"""Hearing that this process or one of its threads dies. A traceback that is only logged is no death."""

import faulthandler
import os
import sys
import time

from . import record
from .hooks import after_import, before_each_call, looking_like

MYPY = False
if MYPY:
    from typing import Any, Callable

_MOST_DEATHS, _LONGEST_TRACEBACK, _SIGKILL = 5, 60000, 9
_STACKS_SIGNAL = 57  # a real-time signal of Linux's that nothing else is likely to use
_last = {}  # type: dict[str, Any]


def listen() -> None:
    _hear_fatal_signals()
    record.after_fork.append(_hear_fatal_signals)
    record.before_saving.append(_look_at_main_thread)
    sys.exit = _remembering_exit(sys.exit)
    after_import("_sitebuiltins", _hear_the_built_in_exit)
    before_each_call(os, "_exit", _note_abrupt_exit)
    after_import("threading", lambda threading: _guard_run(threading.Thread, "_bootstrap_inner", "thread"))
    after_import("multiprocessing.process", lambda module: _guard_run(module.BaseProcess, "_bootstrap", "worker"))
    if os.name == "posix":
        os.waitpid = _hearing_kills(os.waitpid)
        before_each_call(os, "kill", _note_own_kill)
        before_each_call(os, "killpg", _note_own_kill)
        after_import("_posixshmem", lambda module: before_each_call(module, "shm_open", _note_shared_memory))


def _hear_fatal_signals() -> None:
    """faulthandler needs no running interpreter, so it also gives the stacks of one that native code has frozen."""
    _last.clear()
    faulthandler.enable(record.create("crash"))
    if sys.platform == "linux":
        faulthandler.register(_STACKS_SIGNAL, record.create("stacks"))
        record.facts["stacks_signal"] = _STACKS_SIGNAL


def _note(where: str, error: BaseException) -> None:
    deaths = record.facts.setdefault("deaths", [])
    if len(deaths) < _MOST_DEATHS:
        deaths.append({"where": where, "time": time.time(), "traceback": _traceback_of(error)})


def _traceback_of(error: BaseException) -> str:
    try:
        import traceback

        return "".join(traceback.format_exception(type(error), error, error.__traceback__))[-_LONGEST_TRACEBACK:]
    except Exception:  # a file of the user's may hide a module that it needs
        return ""


def _look_at_main_thread() -> None:
    """Python keeps what ended the main thread in sys.last_value, whichever hook the program set to print it."""
    error = getattr(sys, "last_value", None)
    if error is not None and error is not _last.get("uncaught") and _left_the_program(error):
        _last["uncaught"] = error
        _note("process", error)
    leaving = _last.get("exit")
    if record.facts["ended"] and leaving is not None and _left_the_program(leaving):
        del _last["exit"]
        # Hydra and others print an exception, and then exit with 1.
        _note("exit", leaving.__context__ or leaving)


def _left_the_program(error: BaseException) -> bool:
    """pytest and IPython set sys.last_value too, for errors that they caught."""
    outermost = error.__traceback__
    if outermost is None or outermost.tb_frame.f_globals is globals():  # nothing has caught it since we did
        return True
    return outermost.tb_frame.f_back is None and outermost.tb_frame.f_lineno == outermost.tb_lineno


def _remembering_exit(leave: "Callable[..., Any]") -> "Any":
    """A launcher that ends in `| tee` hides the status of the Python before it."""

    def remembered_exit(*arguments: "Any") -> None:
        try:
            leave(*arguments)
        except SystemExit as leaving:
            _last["exit"] = leaving if leaving.code else None
            raise

    return looking_like(leave, remembered_exit)


def _hear_the_built_in_exit(module: "Any") -> None:
    module.Quitter.__call__ = _remembering_exit(module.Quitter.__call__)


def _note_abrupt_exit(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
    """A forked worker always leaves this way, and its death has been heard already."""
    if arguments[0] and not record.facts["forked"]:
        _note("exit", sys.exc_info()[1] or SystemExit(arguments[0]))


def _guard_run(runner: "Any", bootstrap_name: str, where: str) -> None:
    """Threads and workers catch what their `run` raises, and only print it."""
    bootstrap = getattr(runner, bootstrap_name)

    def guarded_bootstrap(self: "Any", *arguments: "Any", **keywords: "Any") -> "Any":
        run, has_its_own = self.run, "run" in vars(self)

        def guarded_run() -> None:
            if has_its_own:
                self.run = run
            else:
                del self.run
            try:
                run()
            except Exception as error:
                _note(where, error)
                record.save()
                raise
            except SystemExit as leaving:
                # A bare status may come from a handler of SIGTERM. A message or an exception behind it is a fault.
                cause = leaving.__context__
                if leaving.code and (isinstance(leaving.code, str) or isinstance(cause, Exception)):
                    _note(where, cause or leaving)
                    record.save()
                raise

        self.run = guarded_run
        return bootstrap(self, *arguments, **keywords)

    setattr(runner, bootstrap_name, looking_like(bootstrap, guarded_bootstrap))


def _note_own_kill(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
    if arguments[1] == _SIGKILL:
        _last.setdefault("killed", set()).add(abs(arguments[0]))


def _hearing_kills(waitpid: "Callable[[int, int], tuple[int, int]]") -> "Any":
    """A worker that is killed for memory can say nothing itself, so its parent says it."""

    def hearing_waitpid(wanted: int, options: int) -> "tuple[int, int]":
        pid, status = waitpid(wanted, options)
        if pid and status & 0x7F == _SIGKILL and pid not in _last.get("killed", ()):
            record.facts.setdefault("killed_children", []).append(pid)
        return pid, status

    return looking_like(waitpid, hearing_waitpid)


def _note_shared_memory(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
    if arguments[1] & os.O_CREAT:
        descriptor = record.create("shared-" + os.path.basename(arguments[0]))
        os.close(descriptor)
