"""`fix --save`: write a repair into the project's own files, and show how they change."""

import difflib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.secrets import without_secrets
from rldoctor.base.text.wording import counted, listed, sentence
from rldoctor.installers.interface import InstallerError
from rldoctor.model.findings import Finding, advice
from rldoctor.model.report import Report
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.specs.reading import read_spec
from rldoctor.repair.journal import Journals, read_journal
from rldoctor.repair.keeping import manager_of
from rldoctor.repair.plan import Change, Plan
from rldoctor.repair.transaction import Transaction


@dataclass(frozen=True)
class Diff:
    path: Path
    lines: list[str]  # in the unified form, without its header

    @property
    def is_lock(self) -> bool:
        return self.path.suffix == ".lock"

    def as_table(self) -> list[list[str]]:
        """Give the diff as one column. A lock's is too long to read, so only the JSON report has all of it."""
        heading = [self.path.name]
        if self.is_lock:
            changed = sum(line.startswith(("+", "-")) for line in self.lines)
            return [heading, [f"{counted(changed, 'line')} added or removed"]]
        return [heading] + [[line] for line in self.lines]


@dataclass(frozen=True)
class Saving:
    """What saving would do, or did."""

    diffs: list[Diff] = field(default_factory=list)
    done: bool = False
    failure: str | None = None
    declined: bool = False

    def added_to(self, report: Report) -> Report:
        changes = [{"file": str(diff.path), "diff": diff.lines} for diff in self.diffs]
        return replace(
            report,
            findings=[*self._findings(), *report.findings],
            fields=report.fields | {"saved": self.done and bool(self.diffs), "project_changes": changes},
            tables=[*report.tables, *(diff.as_table() for diff in self.diffs)],
            closing=f"{report.closing} {self._closing()}".strip(),
        )

    def _findings(self) -> list[Finding]:
        if not self.failure:
            return []
        if not self.done:
            cause = f"A trial on a copy of the project's files failed: {self.failure}."
            return [Finding("warning", "The project's changes can't be shown yet", cause, id="save-failed")]
        fix = advice("put that right and run `rldoctor fix --apply --save` again")
        cause = f"{sentence(self.failure)}. The project's files are as they were."
        return [Finding("error", "The repair was not saved", cause, fix, id="save-failed")]

    def _closing(self) -> str:
        if self.failure:
            return ""
        if self.declined:
            return "The project's files were left as they were."
        names = listed(diff.path.name for diff in self.diffs)
        if not names:
            return "The project's files need no change."
        if self.done:
            return f"Saved in {names}."
        return f"--save changes {names}."


def check_can_save(snapshot: Snapshot) -> None:
    """Raise UsageError if --save could not work, so that it is refused before anything changes."""
    try:
        manager = manager_of(snapshot, [])
        manager.declarations()
        if manager.program:
            manager.executable()
    except InstallerError as error:
        raise UsageError(f"--save has nowhere to write: {error}") from error
    except (AttributeError, TypeError) as error:
        raise UsageError(f"--save cannot follow the layout of {manager.files()[0]}") from error


def rehearse(snapshot: Snapshot, plans: Sequence[Plan]) -> Saving:
    """Work out the diff, and change nothing."""
    try:
        manager = manager_of(snapshot, plans)
        if not manager.edits():
            return Saving()
        before = _contents(manager.files())
        return Saving(_diffs(before, manager.rehearse()))
    except InstallerError as error:
        return Saving(failure=str(error))


def save(
    transaction: Transaction,
    snapshot: Snapshot,
    plans: Sequence[Plan],
    shown: Saving | None,
    confirm: Callable[[Report], bool] | None,
) -> Saving:
    """Save the plans as the transaction's last step. A diff other than the one that was shown is asked about again.

    A failure takes back only this step: the environment's repair has been proved, and is worth keeping.
    """
    steps = len(transaction.journal.steps)
    try:
        manager = manager_of(snapshot, plans)
        if not manager.edits():
            return Saving(done=True)
        paths = manager.files()
        before = _contents(paths)
        edited = {edit.choice.name for edit in manager.edits()}
        declared = _read_back(paths[0])
        edited |= {choice.conda_name for choice in manager.choices if choice.conda_name}
        transaction.lend_files([str(path.resolve()) for path in paths], manager)
        differences = declared ^ _read_back(paths[0])
        others = {name for name, _ in differences} - edited
        if others:
            raise InstallerError(f"the edit would also have changed {listed(sorted(others))} in {paths[0].name}")
        outcome = Saving(_diffs(before, _contents(paths)), done=True)
    except (InstallerError, UsageError) as error:
        outcome = Saving(done=True, failure=str(error))
    is_news = _readable(outcome) != _readable(shown or Saving())
    if confirm and outcome.diffs and is_news and not confirm(Saving(outcome.diffs).added_to(Report([]))):
        outcome = Saving(declined=True)
    if len(transaction.journal.steps) > steps and not outcome.diffs:
        transaction.undo_last_step()
    elif outcome.diffs:
        transaction.journal.changes.extend(f"edit {diff.path.name}" for diff in outcome.diffs)
    return outcome


def earlier_repair(journals: Journals, snapshot: Snapshot) -> Plan:
    """Give the last repair as a plan, so that it can still be saved after it was made."""
    path = journals.last_finished()
    before = read_journal(path).before if path else {}
    now = {dist.name: dist for dist in reversed(snapshot.distributions)}
    records = {record.distribution: f"{record.name}=={record.version}" for record in snapshot.conda}
    changes = []
    for name, version in before.items():
        after = None
        conda_spec = None
        if name in now:
            after = now[name].version
            if now[name].installer not in ("pip", "uv"):
                conda_spec = records.get(name)
        changes.append(Change(name, version, after, "", conda_spec))
    return Plan(changes=changes)


def _read_back(path: Path) -> set[tuple[str, str]]:
    """Give what the file asks for, as every other command reads it. A line that can't be read counts too."""
    spec = read_spec(path)
    pins = {(pin.name, f"{pin} {pin.marker} {pin.group}") for pin in spec.pins}
    return pins | {(repr(text), "") for _, text in spec.unread}


def _readable(saving: Saving) -> list[Diff]:
    return [diff for diff in saving.diffs if not diff.is_lock]


def _contents(paths: Sequence[Path]) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in paths if path.exists()}


def _diffs(before: Mapping[Path, bytes], after: Mapping[Path, bytes]) -> list[Diff]:
    diffs = []
    for path, data in after.items():
        if data == before.get(path):
            continue
        old_lines = _lines_without_secrets(before.get(path, b""))
        new_lines = _lines_without_secrets(data)
        unified = list(difflib.unified_diff(old_lines, new_lines, n=1, lineterm=""))
        diffs.append(Diff(path, unified[2:]))  # the first two lines are the header
    return diffs


def _lines_without_secrets(data: bytes) -> list[str]:
    text = data.decode(json.detect_encoding(data), errors="replace")
    return without_secrets(text).splitlines()
