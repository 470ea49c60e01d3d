"""The process that stands between rldoctor and a trial. It shuts the command in, and sees that nothing outlives it.

It reads its orders from standard input as JSON. One more byte asks it to stop the trial. The end of that input means
that rldoctor itself is gone, and the warden then clears up as well.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from rldoctor.base.system import process_trees
from rldoctor.base.system.folders import remove_tree
from rldoctor.diagnose.trial import kernel
from rldoctor.diagnose.trial.shared_memory import SharedMemory

STATUS, REFUSED, FORCED = "status", "refused", "forced"  # files in the trial's records, through which it answers
_SECONDS_AFTER_INTERRUPT, _SECONDS_AFTER_TERMINATE, _SECONDS_AFTER_KILL = 5.0, 3.0, 5.0
_POLL_SECONDS = 0.01


@dataclass
class Orders:
    words: list[str]
    variables: dict[str, str]
    folder: str  # the working folder
    records: str
    workspace: str = ""  # removed if rldoctor is gone
    root: str = ""  # with overlays: the tree that takes the changes
    work: str = ""
    mounts: list[kernel.Mount] = field(default_factory=list)
    writable: list[str] = field(default_factory=list)  # with Landlock: the only folders that may be changed


class Warden:
    def __init__(self, orders: Orders) -> None:
        self._orders, self._records, self._tag = orders, Path(orders.records), process_trees.new_tag()
        self._told_to_stop, self._orphaned = threading.Event(), False
        self._shared_memory = SharedMemory(self._records)
        self._command: subprocess.Popen[bytes] | None = None
        self._has_reported = False

    def run(self) -> None:
        if sys.platform == "linux":
            kernel.adopt_orphans()
        self._start()
        threading.Thread(target=self._listen, daemon=True).start()
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # a scheduler signals every process of a job
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), signal.SIG_IGN)
        next_look = 0.0
        while not self._told_to_stop.wait(_POLL_SECONDS):
            self._reap()
            if time.monotonic() >= next_look:
                self._shared_memory.note_users(self._descendants())
                next_look = time.monotonic() + 1
        self._stop_everything()
        self._shared_memory.remove_leftovers(had_its_own_folder=bool(self._orders.root))
        if self._orphaned and self._orders.workspace:
            remove_tree(Path(self._orders.workspace))

    def _start(self) -> None:
        orders = self._orders
        options: dict[str, Any] = {"start_new_session": True, "preexec_fn": self._shut_in}
        if sys.platform == "win32":
            options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        try:
            self._command = subprocess.Popen(
                orders.words,
                env={**orders.variables, self._tag: "1"},
                cwd=orders.folder,
                stdin=subprocess.DEVNULL,
                stdout=sys.stdout,
                stderr=subprocess.STDOUT,
                **options,
            )
        except (OSError, subprocess.SubprocessError) as error:
            sys.stdout.write(f"{orders.words[0]}: {getattr(error, 'strerror', None) or error}\n")
            sys.stdout.flush()
            self._report(127)

    def _shut_in(self) -> None:
        """This runs in the command's own process, just before it becomes the command."""
        orders = self._orders
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job would inherit that it is ignored
        refusal = os.open(self._records / REFUSED, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            if orders.root:
                kernel.enter_overlays(orders.root, orders.work, orders.mounts)
                os.chdir(orders.folder)
            if orders.writable:
                kernel.deny_writes_except_in(orders.writable)
        except Exception as error:
            os.write(refusal, str(error).encode(errors="replace"))
            raise

    def _listen(self) -> None:
        self._orphaned = not os.read(0, 1)
        self._told_to_stop.set()

    def _report(self, status: int) -> None:
        self._has_reported = True
        with contextlib.suppress(OSError):
            (self._records / "status.new").write_text(str(status))
            (self._records / "status.new").replace(self._records / STATUS)

    def _reap(self) -> None:
        if self._command and not self._has_reported and self._command.poll() is not None:
            self._report(self._command.returncode)
        if sys.platform != "linux":
            return
        with contextlib.suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if self._command and not self._has_reported and ended.si_pid == self._command.pid:
                    break  # its status is taken above, at the next look
                os.waitpid(ended.si_pid, 0)

    def _descendants(self) -> list[psutil.Process]:
        self._reap()
        return psutil.Process().children(recursive=True)

    def _stop_everything(self) -> None:
        """Ask as Ctrl-C would, then as a scheduler would, and only then use force."""
        self._shared_memory.note_users(self._descendants())
        if sys.platform == "win32":
            if self._command and self._command.poll() is None:
                with contextlib.suppress(OSError, SystemError):  # it needs a console
                    self._command.send_signal(signal.CTRL_BREAK_EVENT)
                    self._all_end_within(_SECONDS_AFTER_INTERRUPT)
        elif not self._signal_and_wait(signal.SIGINT, _SECONDS_AFTER_INTERRUPT):
            self._signal_and_wait(signal.SIGTERM, _SECONDS_AFTER_TERMINATE)
        deadline = time.monotonic() + _SECONDS_AFTER_KILL
        while (left := self._descendants()) and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                (self._records / FORCED).touch()
            for process in left:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(_POLL_SECONDS)
        if sys.platform != "linux":  # there, an orphan is no descendant of ours
            process_trees.end_tagged(self._tag)

    def _signal_and_wait(self, number: int, seconds: float) -> bool:
        for process in self._descendants():
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        return self._all_end_within(seconds)

    def _all_end_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._descendants():
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True


def _read_orders() -> Orders:
    """Their length comes first, since a buffered read could swallow the request to stop."""
    length, data = int(os.read(0, 10)), b""
    while len(data) < length:
        chunk = os.read(0, length - len(data))
        if not chunk:
            sys.exit(1)
        data += chunk
    return Orders(**json.loads(data))


if __name__ == "__main__":
    Warden(_read_orders()).run()
