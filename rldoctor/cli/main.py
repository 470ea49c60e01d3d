"""The entry point: every way that a command can end becomes one line and an exit status."""

import gc
import os
import signal
import sys
from typing import NoReturn

from rldoctor.base.errors import UsageError
from rldoctor.base.system import debug
from rldoctor.cli.streams import prepare_streams

USAGE, OWN_FAULT, INTERRUPTED = 2, 3, 130


def main() -> None:
    prepare_streams()
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is not signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)  # unwind, so that children are stopped
    gc.set_threshold(200_000)  # start-up makes many objects and no garbage
    try:
        from rldoctor.cli.app import build_app

        arguments = _without_debug_flag(sys.argv[1:])
        build_app(arguments)(arguments, prog_name="rldoctor")
    except UsageError as error:
        _leave(f"error: {error}", USAGE)
    except KeyboardInterrupt:
        _leave("interrupted", INTERRUPTED)
    except Exception as error:
        import traceback

        _tell(traceback.format_exc())
        _leave(_own_fault(error), OWN_FAULT)
    finally:
        if processes := sys.modules.get("rldoctor.base.system.processes"):
            processes.kill_all()


def _without_debug_flag(arguments: list[str]) -> list[str]:
    """Every command takes --debug. After `--`, the word belongs to the user's own command."""
    ours = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if "--debug" not in ours or ("watch" in ours[:1] and "--" not in arguments):
        return arguments
    os.environ[debug.VARIABLE] = "1"
    return [word for word in ours if word != "--debug"] + arguments[len(ours) :]


def _own_fault(error: Exception) -> str:
    """A repair that was killed may have taken away a package that rldoctor itself needs."""
    from rldoctor.base.system.folders import ACTIVE_JOURNAL, journal_folder

    if isinstance(error, ImportError) and os.path.exists(journal_folder(sys.executable) / ACTIVE_JOURNAL):
        return (
            "a repair of this environment was interrupted; to restore it, run: python "
            f"{journal_folder(sys.executable) / 'undo.py'}"
        )
    return "this is a fault in rldoctor; please report it with the traceback above"


def _leave(message: str, status: int) -> NoReturn:
    from rldoctor.base.text.wording import printable

    _tell(f"rldoctor: {' '.join(printable(message).split())}\n")
    sys.exit(status)


def _tell(text: str) -> None:
    """If standard error is closed or full too, the exit status still has to be the right one."""
    from rldoctor.base.text.secrets import Censor

    try:
        if sys.stderr:
            sys.stderr.write(Censor().text(text))
    except OSError:
        sys.stderr = None
