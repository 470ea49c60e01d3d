"""Passing a command's standard error on to ours, whole, while keeping its end to explain a failure."""

import contextlib
import os
import select
import subprocess
import sys
import threading
import time

_STDERR = 2
_KEPT_BYTES = 200_000
_MOST_QUEUED_BYTES = 1 << 20  # no pipe holds more, so anything past it was written after the command's end
_POLL_SECONDS = 0.2
_COPIER = "import os\nwhile data := os.read(0, 65536):\n    while data: data = data[os.write(1, data):]"


class StderrRelay:
    """What is written to `inlet` goes to our standard error. It is a terminal if that is, for progress bars.

    Leaving the block waits until all that was written has been passed on, however slow the reader is.
    """

    def __init__(self) -> None:
        self.tail = bytearray()
        self._outlet, self.inlet = _open_channel()
        self._command_ended = threading.Event()
        self._copying = threading.Thread(target=self._copy, daemon=True)

    def __enter__(self) -> "StderrRelay":
        self._copying.start()
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.inlet)
        self._command_ended.set()
        self._copying.join()

    def _copy(self) -> None:
        """Pass everything on until the command ends, and then close the outlet.

        Closing it early tells the command that its reader has gone, as it would learn without us.
        """
        try:
            with contextlib.suppress(BrokenPipeError, EOFError):
                while not self._command_ended.is_set():
                    _copy_window_size(self._outlet)
                    self._pass_on(_POLL_SECONDS)
                drained = 0
                while drained < _MOST_QUEUED_BYTES:
                    size = self._pass_on(0)
                    if not size:
                        break
                    drained += size
                self._leave_a_copier()
        finally:
            os.close(self._outlet)

    def _pass_on(self, patience: float) -> int:
        """Return the number of bytes that came in time. Raise EOFError once every writer has gone."""
        try:
            if not _is_readable(self._outlet, patience):
                return 0
            data = os.read(self._outlet, 1 << 16)
        except OSError as error:  # a pseudo-terminal ends with EIO
            raise EOFError from error
        if not data:
            raise EOFError
        self.tail += data
        del self.tail[:-_KEPT_BYTES]
        _write_all(data)
        return len(data)

    def _leave_a_copier(self) -> None:
        """Start a process that copies for a worker which has outlived the command, and ends when the worker does.

        Without a reader, the worker would die of SIGPIPE.
        """
        with contextlib.suppress(OSError):
            subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _COPIER],
                stdin=self._outlet,
                stdout=_STDERR,
                stderr=subprocess.DEVNULL,
                cwd=os.path.abspath(os.sep),
                start_new_session=sys.platform != "win32",
            )


def _open_channel() -> tuple[int, int]:
    if sys.platform == "win32" or not os.isatty(_STDERR):
        return os.pipe()
    import tty

    outlet, inlet = os.openpty()
    tty.setraw(inlet)
    _copy_window_size(outlet)
    return outlet, inlet


def _copy_window_size(outlet: int) -> None:
    if sys.platform != "win32" and os.isatty(outlet):
        import fcntl
        import termios

        with contextlib.suppress(OSError):
            fcntl.ioctl(outlet, termios.TIOCSWINSZ, fcntl.ioctl(_STDERR, termios.TIOCGWINSZ, bytes(8)))


def _is_readable(descriptor: int, patience: float) -> bool:
    if sys.platform != "win32":
        return bool(select.select([descriptor], [], [], patience)[0])
    import _winapi
    import msvcrt

    deadline = time.monotonic() + patience
    while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0]:  # select takes only sockets there
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.005)
    return True


def _write_all(data: bytes) -> None:
    while data:
        try:
            data = data[os.write(_STDERR, data) :]
        except BlockingIOError:
            time.sleep(0.01)
        except BrokenPipeError:
            raise
        except OSError:
            return  # a full disk or a lost terminal costs the text, and must not end the training
