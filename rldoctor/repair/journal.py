"""Where an environment's repairs are recorded.

A repair in progress is `active.json`. Renaming that file commits it, and renaming it back begins its undo. The folder
goes by the environment's path, so it may also hold the journals of environments that stood there earlier.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from filelock import FileLock, Timeout

from rldoctor.base.errors import UsageError
from rldoctor.base.system.debug import debug
from rldoctor.base.system.folders import ACTIVE_JOURNAL, is_within, journal_folder
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair import recovery
from rldoctor.repair.errors import RepairError
from rldoctor.repair.recovery import records, rollback
from rldoctor.repair.recovery.checks import find_witnesses, is_same_environment
from rldoctor.repair.recovery.records import Journal

_UNDO_SCRIPT = f'''"""Restore the environment after an interrupted repair. Any Python from 3.6 can run this."""

import os
import sys

here = os.path.dirname(os.path.abspath(__file__))
sys.path.insert(0, here)
from recovery.rollback import main

main(os.path.join(here, "{ACTIVE_JOURNAL}"))
'''


class Journals:
    def __init__(self, python: str) -> None:
        self.folder = journal_folder(python)
        self.active = self.folder / ACTIVE_JOURNAL

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other rldoctors from changing the environment.

        While the lock is held, an active journal is this environment's.
        """
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / "lock").acquire(timeout=0)
        except Timeout:
            raise RepairError("another rldoctor is changing this environment; wait for it to end") from None
        except OSError as error:
            raise RepairError(
                f"cannot keep a journal in {self.folder}: {error.strerror}; set XDG_STATE_HOME"
            ) from error
        with lock:
            self._activate_our_own()
            yield

    def finished(self) -> list[Path]:
        """List the finished repairs of any environment at this path, oldest first."""
        return sorted(self.folder.glob("done-*.json"))

    def parked(self) -> list[Path]:
        """List the interrupted repairs of other environments. One is active again if its environment comes back."""
        return sorted(self.folder.glob("parked-*.json"))

    def last_finished(self) -> Path | None:
        """Give the journal of this environment's latest finished repair, if it has one."""
        for path in reversed(self.finished()):
            if is_same_environment(read_journal(path)):
                return path
        return None

    def is_anothers_active(self) -> bool:
        """Say whether the interrupted repair was made to an environment that stood here earlier."""
        try:
            return not is_same_environment(records.load(str(self.active)))
        except records.UnreadableJournalError:
            return False

    def begin(self, snapshot: Snapshot) -> Journal:
        now = datetime.now(timezone.utc)
        interpreter = snapshot.interpreter
        present = [dist.metadata for dist in snapshot.distributions]
        journal = Journal(
            started=now.isoformat(timespec="seconds"),
            store=str(self._backup_folder(interpreter.prefix) / f"{now:%Y%m%d-%H%M%S-%f}"),
            roots=[interpreter.prefix, interpreter.scripts, interpreter.data, *interpreter.site],
            changes=[],
            before={},
            present=present,
            system=[],
            steps=[],
            witnesses=find_witnesses(interpreter.prefix, present),
        )
        self._leave_undo_script()
        self.save(journal)
        return journal

    def save(self, journal: Journal) -> None:
        records.save(journal, str(self.active))

    def commit(self, journal: Journal) -> None:
        self.save(journal)
        # Numbered, so that a clock that is set back can't reorder them.
        taken = [int(path.stem.removeprefix("done-")) for path in self.finished()]
        number = max(taken, default=0) + 1
        self.active.replace(self.folder / f"done-{number:06d}.json")

    def roll_back(self, journal: Journal) -> None:
        try:
            rollback.roll_back(journal, str(self.active))
        except OSError as error:
            raise RepairError(f"restoring stopped at {error}; put that right and run `rldoctor undo` again") from error

    def _activate_our_own(self) -> None:
        if self.is_anothers_active():
            journal = read_journal(self.active)
            debug(f"the interrupted repair of {journal.started} was made to another environment")
            self.active.replace(self.folder / f"parked-{os.path.basename(journal.store)}.json")
        for path in self.parked():
            if not self.active.exists() and is_same_environment(read_journal(path)):
                path.replace(self.active)

    def _leave_undo_script(self) -> None:
        (self.folder / "recovery").mkdir(exist_ok=True)
        for module in Path(recovery.__file__).parent.glob("*.py"):
            shutil.copyfile(module, self.folder / "recovery" / module.name)
        (self.folder / "undo.py").write_text(_UNDO_SCRIPT, encoding="ascii")

    def _backup_folder(self, prefix: str) -> Path:
        """Choose a place outside the environment and, if possible, on its file system, where a backup is a rename."""
        device = os.stat(prefix).st_dev
        beside = Path(prefix).parent
        if self.folder.stat().st_dev == device and not is_within(str(self.folder), prefix):
            return self.folder / "backups"
        if beside != Path(prefix) and beside.stat().st_dev == device and os.access(beside, os.W_OK):
            return beside / ".rldoctor-backups"
        return self.folder / "backups"


def read_journal(path: Path) -> Journal:
    try:
        return records.load(str(path))
    except records.UnreadableJournalError as error:
        raise UsageError(str(error)) from error
