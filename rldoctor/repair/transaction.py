"""The only code that changes an environment or a project. Each step is in the journal before its first file moves."""

import os
import shutil
from collections.abc import Sequence

from rldoctor.installers.conda import Conda
from rldoctor.installers.interface import Installer, Say
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair import staging
from rldoctor.repair.errors import RepairError
from rldoctor.repair.journal import Journals
from rldoctor.repair.plan import Plan
from rldoctor.repair.recovery import files, rollback
from rldoctor.repair.recovery.files import Stamp, stamp
from rldoctor.repair.recovery.records import Entry, File, Step
from rldoctor.repair.script import jobs_of


class Transaction:
    def __init__(self, journals: Journals, snapshot: Snapshot, say: Say) -> None:
        self._journals = journals
        self._snapshot = snapshot
        self._say = say
        try:
            self.journal = journals.begin(snapshot)
        except OSError as error:
            raise RepairError(f"cannot write the journal, so nothing was changed: {error}") from error

    def carry_out(self, plan: Plan, snapshot: Snapshot) -> None:
        """Make the plan's changes. Everything is downloaded before anything changes."""
        python = snapshot.interpreter
        jobs = jobs_of(plan, snapshot)
        if plan.downloads or plan.conda_specs:
            self._say("downloading")
        incoming = staging.stage(jobs.pip, plan.remedy, python, self.journal.stage)
        outgoing = staging.outgoing(plan, python)
        jobs.conda.download()
        if plan.remedy.system:
            self.journal.system.extend(plan.remedy.system)
            self._journals.save(self.journal)
            jobs.system.run(self._say)
        for step in plan.steps():
            words = (step["action"], step["name"], step["after"])
            self.journal.changes.append(" ".join(word for word in words if word))
        for change in plan.changes:
            self.journal.before.setdefault(change.name, change.before)
        if incoming or outgoing:
            self._say("changing the environment")
            self._swap(incoming, outgoing)
        shutil.rmtree(files.long(self.journal.stage), ignore_errors=True)
        if plan.conda_specs:
            self._lend_environment(python.prefix, jobs.conda)

    def lend_files(self, paths: Sequence[str], installer: Installer) -> None:
        """Let an installer change these files of a project. The backups are copies, as it may write in place."""
        self.journal.roots.extend(sorted({os.path.dirname(path) for path in paths}))
        entries = self._record(paths, {})
        for entry in entries:
            if entry.file.existed:
                files.copy(entry.file.path, entry.backup)
        self._amend(self._step._replace(lent=True))
        try:
            installer.run(self._say)
        finally:  # what a failed installer left is its own, so an undo need not keep it
            self._settle([_if_changed(entry.file) for entry in entries])

    def undo_last_step(self) -> None:
        rollback.undo_last_step(self.journal, str(self._journals.active))

    def commit(self) -> None:
        """Record the repair as finished.

        A transaction that changed nothing leaves no journal, so that `undo` still means the last real repair.
        """
        if self.journal.steps or self.journal.system:
            self._journals.commit(self.journal)
        else:
            self.roll_back()

    def roll_back(self) -> None:
        self._journals.roll_back(self.journal)

    @property
    def _step(self) -> Step:
        return self.journal.steps[-1]

    def _record(self, paths: Sequence[str], staged: dict[str, str]) -> list[Entry]:
        """Journal a step. `staged` holds the files to come, by their destination in `os.path.normcase` spelling."""
        number = len(self.journal.steps)
        listed: list[File | None] = []
        for path in paths:
            before = stamp(path)
            source = staged.get(os.path.normcase(path))
            after = stamp(source) if source else None
            listed.append(File(path, before is not None, before, after))
        os.makedirs(self.journal.backups_of(number), exist_ok=True)
        self.journal.steps.append(Step(listed, files.folders_above(paths, self.journal.roots), whole=None, lent=False))
        self._journals.save(self.journal)
        return self.journal.entries_of(number)

    def _amend(self, step: Step) -> None:
        self.journal.steps[-1] = step
        self._journals.save(self.journal)

    def _swap(self, incoming: dict[str, str], outgoing: list[str]) -> None:
        self._check_room([*outgoing, *incoming], list(incoming.values()))
        # On Windows, two spellings are one file. The old one is recorded, since undo brings that back.
        spellings: dict[str, str] = {}
        for path in [*outgoing, *incoming]:
            spellings.setdefault(os.path.normcase(path), path)
        paths = list(spellings.values())
        entries = self._record(paths, {os.path.normcase(path): staged for path, staged in incoming.items()})
        for entry in entries:
            if entry.file.existed:
                files.move(entry.file.path, entry.backup)
        files.tidy(paths, self.journal.roots)
        for path, staged in incoming.items():
            files.move(staged, path)
        for folder in self._step.folders:
            files.restore_attributes(folder)
        # A copy to a coarser file system changes the time.
        self._amend(self._step._replace(files=[_as_it_is(entry.file) for entry in entries]))

    def _check_room(self, leaving: list[str], arriving: list[str]) -> None:
        """Raise RepairError if a disk is too full for the moves.

        Only copies need room, and moves are copies only between file systems.
        """
        store = self.journal.store
        site = self._snapshot.interpreter.site[0]
        if os.stat(store).st_dev == os.stat(site).st_dev:
            return
        for folder, paths in ((store, leaving), (site, arriving)):
            needed = sum(found.size for found in map(stamp, paths) if found)
            free = shutil.disk_usage(folder).free
            if needed > free:
                raise RepairError(f"{folder} needs {needed / 1e6:,.0f} MB of room, and has {free / 1e6:,.0f} MB")

    def _lend_environment(self, prefix: str, conda: Conda) -> None:
        """Let conda change the environment.

        conda won't say what it will touch, so every file gets a second name first.
        """
        paths = list(files.condas_files(prefix))
        if os.stat(self.journal.store).st_dev != os.stat(prefix).st_dev:
            self._check_room(paths, [])
        before = {path: _identity(path) for path in paths}
        entries = self._record(paths, {})
        for entry in entries:
            _preserve(entry.file.path, entry.backup)
        self._amend(self._step._replace(whole=prefix, lent=True))
        conda.run(self._say)
        outcome: list[File | None] = []
        for entry in entries:
            if _identity(entry.file.path) == before[entry.file.path]:
                outcome.append(None)
            else:
                outcome.append(_as_it_is(entry.file))
        for path in files.condas_files(prefix):
            if path not in before:
                outcome.append(File(path, existed=False, before=None, after=stamp(path)))
        self._settle(outcome)

    def _settle(self, outcome: list[File | None]) -> None:
        """Record what an installer did. A file that it left alone is None, and needs no backup."""
        entries = self.journal.entries_of(len(self.journal.steps) - 1)
        touched = [file.path for file in outcome if file]
        above = {folder.path for folder in files.folders_above(touched, self.journal.roots)}
        folders = [folder for folder in self._step.folders if folder.path in above or not files.exists(folder.path)]
        self._amend(Step(outcome, folders, whole=None, lent=False))
        for entry, file in zip(entries, outcome, strict=False):
            if file is None and entry.file.existed:
                os.remove(entry.backup)


def _as_it_is(file: File) -> File:
    return file._replace(after=stamp(file.path))


def _if_changed(file: File) -> File | None:
    """Give the file as it is now, or None if it is as it was."""
    if stamp(file.path) == file.before:
        return None
    return _as_it_is(file)


def _identity(path: str) -> tuple[int, Stamp | None] | None:
    if not os.path.lexists(path):
        return None
    return os.lstat(path).st_ino, stamp(path)


def _preserve(path: str, backup: str) -> None:
    try:
        if os.path.basename(path) == "history" or os.path.islink(path):  # conda appends to its history in place
            files.copy(path, backup)
        else:
            os.link(path, backup)
    except OSError:
        files.copy(path, backup)
