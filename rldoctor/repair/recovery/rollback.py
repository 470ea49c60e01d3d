"""Putting back what a journal records. It can be run again after a kill at any point."""

import contextlib
import os
import shutil
import sys

from .checks import obstacle
from .files import PARTIAL, Stamp, condas_files, exists, long, move, restore_attributes, stamp, tidy
from .records import Journal, UnreadableJournalError, load, save

_CONDAS_FOLDERS = ("bin", "conda-meta", "etc", "include", "lib", "share", "Lib", "Library", "Scripts")


def roll_back(journal: Journal, path: str) -> None:
    """Undo every step, then delete the journal at `path` and its backups."""
    shutil.rmtree(long(journal.stage), ignore_errors=True)  # makes room on a full disk
    while journal.steps:
        undo_last_step(journal, path)
    os.remove(path)
    shutil.rmtree(long(journal.store), ignore_errors=True)
    with contextlib.suppress(OSError):
        os.rmdir(os.path.dirname(journal.store))


def undo_last_step(journal: Journal, path: str) -> None:
    """Put back the files of the journal's last step, and drop that step.

    What is on disk decides, so this needs no record of how far the repair or an earlier undo had got.
    """
    step = journal.steps[-1]
    entries = journal.entries_of(len(journal.steps) - 1)
    placed = {entry.file.path: entry.file.after for entry in entries}
    backups = {entry.file.path: entry.backup for entry in entries if entry.file.existed and exists(entry.backup)}
    if step.whole:  # Every file that was there is listed, and conda writes only in these folders.
        folders = tuple(os.path.join(step.whole, name, "") for name in _CONDAS_FOLDERS)
        added = [file for file in condas_files(step.whole) if file not in placed and file.startswith(folders)]
    else:
        added = [entry.file.path for entry in entries if not entry.file.existed]
    leaving = added + list(backups)
    for file in leaving:
        if stamp(file):
            backed_up = stamp(backups[file]) if file in backups else None
            _discard(file, journal, [placed.get(file), backed_up])
        if exists(file + PARTIAL):
            os.remove(long(file + PARTIAL))
    tidy(leaving, journal.roots)
    for file, backup in backups.items():
        move(backup, file)
    for folder in step.folders:
        with contextlib.suppress(OSError):  # it is there already, unless it was empty
            os.mkdir(long(folder.path))
        restore_attributes(folder)
    journal.steps.pop()
    with contextlib.suppress(OSError):
        save(journal, path)


def _discard(path: str, journal: Journal, known: "list[Stamp | None]") -> None:
    """Delete a file, or set it aside.

    Bytecode is deleted, as is what the repair put there or has a backup of. The rest may be the user's own.
    """
    if stamp(path) not in known and os.path.basename(os.path.dirname(path)) != "__pycache__":
        place = os.path.join(journal.set_aside, os.path.splitdrive(path)[1].lstrip("/\\"))
        while exists(place):
            place += "~"
        move(path, place)
        return
    try:
        os.remove(long(path))
    except PermissionError:  # Windows can move a DLL that is in use, but not delete it
        move(path, os.path.join(journal.store, "in-use", os.urandom(8).hex()))


def main(active: str) -> None:
    """Roll back the interrupted repair. This is what the undo.py beside a journal runs."""
    if not os.path.exists(active):
        sys.exit("No repair was interrupted.")
    try:
        journal = load(active)
    except UnreadableJournalError as error:
        sys.exit(str(error))
    reason = obstacle(journal, finished=False)
    if reason:
        sys.exit(f"Nothing was undone: {reason}.")
    roll_back(journal, active)
    sys.stdout.write("The environment is restored.\n")
    if os.path.isdir(journal.set_aside):
        sys.stdout.write(f"Files that the repair had not put there were moved to {journal.set_aside}.\n")
