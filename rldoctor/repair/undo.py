"""`undo`: take back the last repair, and look after old backups."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.model.findings import Finding, advice
from rldoctor.model.packages import Packages
from rldoctor.model.report import Report
from rldoctor.model.requirements import allows, bare, normalised
from rldoctor.readers.interpreter import describe
from rldoctor.repair.errors import RepairError
from rldoctor.repair.journal import Journals, read_journal
from rldoctor.repair.recovery import checks
from rldoctor.repair.recovery.files import canonical, exists, files_under, long
from rldoctor.repair.recovery.records import File, Journal, Step
from rldoctor.repair.staging import files_of

Confirm = Callable[[Report], bool] | None


def undo(python: str, confirm: Confirm = None, *, force: bool = False) -> Report:
    journals = Journals(python)
    try:
        with journals.locked():
            return _undo(python, journals, confirm, force)
    except RepairError as error:
        failure = Finding("error", "Nothing was undone", str(error), id="undo-failed")
        return Report([failure], [python], fields={"undone": False})


def recover(journals: Journals) -> str:
    """Roll back the interrupted repair, and say what was done. The caller holds the lock."""
    journal = read_journal(journals.active)
    reason = checks.obstacle(journal, finished=False)
    if reason:
        raise RepairError(reason)
    journals.roll_back(journal)
    return f"restored.{_set_aside_note(journal)}"


def _undo(python: str, journals: Journals, confirm: Confirm, force: bool) -> Report:
    finished = not journals.active.exists()
    path = _journal_to_undo(journals, finished=finished)
    if path is None:
        return Report([], fields={"undone": False}, closing="There is no repair to undo.")
    journal = read_journal(path)
    reason = checks.obstacle(journal, finished=finished, force=force)
    if reason:
        raise RepairError(reason)
    if finished and not force:
        _check_dependents(journal, python)
    if finished:
        what = f"the repair of {journal.started}"
    else:
        what = f"the interrupted repair of {journal.started}"
    question = Report([], closing=f"This undoes {what}: {listed(journal.changes) or 'no change yet'}.")
    if confirm and not confirm(question):
        return Report([], fields={"undone": False}, closing="Nothing was changed.")
    later = []
    if force:
        later = _files_of_later_releases(journal, python, finished=finished)
    path.replace(journals.active)
    if later:  # as a last step, whose files the repair did not write: undoing it sets them aside
        files: list[File | None] = [File(file, existed=False, before=None, after=None) for file in later]
        journal.steps.append(Step(files, folders=[], whole=None, lent=True))
        journals.save(journal)
    journals.roll_back(journal)
    findings = [_system_packages_kept(journal)] if journal.system else []
    return Report(findings, fields={"undone": True}, closing=f"Undid {what}.{_set_aside_note(journal)}")


def _journal_to_undo(journals: Journals, *, finished: bool) -> Path | None:
    """Give the interrupted repair's journal, or else that of the last finished one."""
    others = [*journals.finished(), *journals.parked()]
    if not finished:
        return journals.active
    own = journals.last_finished()
    if own:
        return own
    # With none of its own, another environment's journal is taken, and the checks say why it is of no use.
    return others[-1] if others else None


def _files_of_later_releases(journal: Journal, python: str, *, finished: bool) -> list[str]:
    """List the files of whatever was installed over the repair's releases. They would mix with the restored ones."""
    rewritten = map(os.path.dirname, checks.changed_since(journal, finished=finished))
    later = {canonical(folder) for folder in [*checks.later_releases(journal), *rewritten] if folder.endswith("-info")}
    if not later:
        return []
    never_moved = set()
    for entry in journal.entries():
        if entry.file.existed and not exists(entry.backup):
            never_moved.add(entry.file.path)
    paths = files_of(lambda dist: canonical(dist.metadata) in later, describe(python))
    return [path for path in paths if path not in never_moved]


def _check_dependents(journal: Journal, python: str) -> None:
    """Raise RepairError if a package that was installed after the repair needs what the repair brought."""
    interpreter = describe(python)
    known = checks.known_metadata(journal)
    distributions = [installed.facts for installed in read_distributions(interpreter, [])]
    packages = Packages(distributions, interpreter.markers)
    for user in packages.by_name.values():
        if canonical(user.metadata) in known:
            continue
        for need in packages.needs[user.name]:
            name = normalised(need.name)
            if name not in journal.before:
                continue
            old = journal.before[name]
            if old is None or not allows(need.specifier, old):
                raise RepairError(
                    f"{user} was installed after the repair, and needs {bare(need)}; --force undoes it anyway"
                )


def _system_packages_kept(journal: Journal) -> Finding:
    return Finding(
        "info",
        "System packages were not removed",
        f"The repair installed {listed(journal.system, 20)}, which other software may use by now.",
        advice("remove them with the system's package manager if you wish"),
        id="system-packages-kept",
    )


def _set_aside_note(journal: Journal) -> str:
    if not os.path.isdir(journal.set_aside):
        return ""
    return f" Files that the repair had not put there were moved to {journal.set_aside}."


def list_backups(python: str) -> Report:
    journals = Journals(python)
    everything = [read_journal(path) for path in [*journals.parked(), *journals.finished()]]
    backups = []
    rows = []
    for journal in everything:
        if checks.is_same_environment(journal):
            size = _size(journal)
            backups.append(
                {"started": journal.started, "changes": journal.changes, "folder": journal.store, "bytes": size}
            )
            rows.append([journal.started, f"{size / 1e6:,.1f} MB", listed(journal.changes, 4)])
    closing = f"{counted(len(backups), 'repair')} can be undone."
    others = len(everything) - len(backups)
    if others:
        closing += f" --prune also deletes {counted(others, 'backup')} of earlier environments at this path."
    tables = [[["Repair", "Backup", "Changes"], *rows]] if rows else []
    return Report([], fields={"backups": backups}, tables=tables, closing=closing)


def prune_backups(python: str, keep: int, confirm: Confirm = None) -> Report:
    journals = Journals(python)
    try:
        with journals.locked():
            old = _prunable(journals, keep)
            question = Report([], closing=f"{counted(len(old), 'repair')} could no longer be undone.")
            if old and confirm and not confirm(question):
                old = []
            for path in old:
                store = read_journal(path).store
                path.unlink()
                shutil.rmtree(long(store), ignore_errors=True)
    except RepairError as error:
        return Report([Finding("error", "Nothing was pruned", str(error), id="undo-failed")])
    return Report([], fields={"pruned": len(old)}, closing=f"Deleted {counted(len(old), 'backup')}.")


def _prunable(journals: Journals, keep: int) -> list[Path]:
    """List the journals to delete. An interrupted repair is given up only if it can't be undone."""
    ours = [path for path in journals.finished() if checks.is_same_environment(read_journal(path))]
    kept = ours[-keep:] if keep else []
    old = [path for path in [*journals.parked(), *journals.finished()] if path not in kept]
    if journals.active.exists() and checks.lost_originals(read_journal(journals.active), finished=False):
        old.append(journals.active)
    return old


def _size(journal: Journal) -> int:
    if not os.path.isdir(journal.store):
        return 0
    return sum(os.lstat(long(path)).st_size for path in files_under(journal.store))
