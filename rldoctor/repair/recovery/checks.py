"""What must hold before a journal's first file is put back. Nothing here changes anything."""

import calendar
import glob
import os
import re
import time

from .files import Stamp, canonical, exists, long, stamp
from .records import Entry, Journal, Witness

_SECOND = 10**9


def find_witnesses(prefix: str, metadata: "list[str]") -> "list[Witness]":
    """Choose what an installer makes on the spot. Most files are links to its cache, and have the cache's age."""
    marks = [os.path.join(prefix, "pyvenv.cfg"), *glob.glob(os.path.join(glob.escape(prefix), "conda-meta", "*.json"))]
    for path in glob.glob(os.path.join(glob.escape(prefix), "bin", "python*")):
        if os.path.islink(path):
            marks.append(path)
    inside = os.path.join(canonical(prefix), "")
    for path in metadata:
        if os.path.isdir(path) and canonical(path).startswith(inside):
            marks.append(path)
    return [Witness(path, os.lstat(long(path)).st_mtime_ns) for path in marks if exists(path)]


def is_same_environment(journal: Journal) -> bool:
    """Tell the environment that was repaired from another that has since taken its path."""
    if journal.witnesses is None:
        return _predates(journal)
    if any(map(_survives, journal.witnesses)):
        return True
    touched = {canonical(folder) for folder in _touched(journal)}
    return all(canonical(witness.path) in touched for witness in journal.witnesses)  # then nothing is left to tell by


def _survives(witness: Witness) -> bool:
    """Say whether the witness is still there, with its time.

    An archive or a container's layer keeps only whole seconds.
    """
    times = (witness.modified_ns, witness.modified_ns // _SECOND * _SECOND)
    return exists(witness.path) and os.lstat(long(witness.path)).st_mtime_ns in times


def _touched(journal: Journal) -> "set[str]":
    """Give the folders in which the repair itself moved files."""
    return {os.path.dirname(entry.file.path) for entry in journal.entries() if not entry.step.whole}


def _predates(journal: Journal) -> bool:
    """Say whether the environment is older than the journal.

    A journal with no witnesses can belong only to such an environment.
    """
    started = calendar.timegm(time.strptime(journal.started[:19], "%Y-%m-%dT%H:%M:%S"))
    witnesses = find_witnesses(journal.roots[0], journal.present)
    return not witnesses or any(witness.modified_ns // _SECOND <= started for witness in witnesses)


def lost_originals(journal: Journal, *, finished: bool) -> "list[str]":
    """List the files that can't be put back. Those of an unfinished repair may still, or again, be in their place."""
    earliest = {entry.file.path: entry for entry in reversed(list(journal.entries()))}
    reinstalled = bool(later_releases(journal))
    lost = []
    for path, entry in earliest.items():
        if not entry.file.existed or "__pycache__" in path or _is_backed_up(entry):
            continue
        if finished or not _is_in_place(entry, reinstalled=reinstalled):
            lost.append(path)
    return lost


def _is_backed_up(entry: Entry) -> bool:
    backup = stamp(entry.backup)
    original = entry.file.before
    return backup is not None and (original is None or backup.size == original.size)


def _is_in_place(entry: Entry, *, reinstalled: bool) -> bool:
    """Say whether the file at the path is the original, perhaps edited, and not the repair's or an installer's."""
    found = stamp(entry.file.path)
    if found is None or exists(entry.backup):
        return False
    if found == entry.file.before:
        return True
    # A step's folder is made before the step is recorded, and deleted only after its journal.
    if reinstalled or not os.path.isdir(os.path.dirname(entry.backup)):
        return False
    return entry.file.before is None or (found != entry.file.after and not entry.step.whole)


def changed_since(journal: Journal, *, finished: bool) -> "list[str]":
    """List the files that someone else has changed. An unfinished repair may have left any as it was, or absent."""
    expected: dict[str, list[Stamp | None]] = {}
    for step, file, backup in journal.entries():
        if step.lent or (file.existed and not finished and not exists(backup)):
            expected[file.path] = [stamp(file.path)]
        elif finished:
            expected[file.path] = [file.after]
        else:
            expected[file.path] = [file.after, None, stamp(backup), *expected.get(file.path, [])]
    return [path for path, stamps in expected.items() if "__pycache__" not in path and stamp(path) not in stamps]


def known_metadata(journal: Journal) -> "set[str]":
    """Give the canonical metadata paths of the distributions that were there before, or that the repair brought."""
    paths = [entry.file.path for entry in journal.entries()]
    candidates = {*journal.present, *paths, *map(os.path.dirname, paths)}
    return {canonical(path) for path in candidates if path.endswith("-info")}


def later_releases(journal: Journal) -> "list[str]":
    """List the metadata folders of repaired distributions that someone else has installed since."""
    if any(step.whole for step in journal.steps):  # conda was stopped, and what it brought is not on record
        return []
    known = known_metadata(journal)
    found = set()
    for root in journal.roots:
        found.update(glob.glob(os.path.join(glob.escape(root), "*-info")))
    return sorted(path for path in found if _name(path) in journal.before and canonical(path) not in known)


def _name(metadata: str) -> str:
    """Give the normalised name in a metadata folder's path: ale-py for ale_py-0.8.1.dist-info."""
    stem = os.path.splitext(os.path.basename(metadata))[0]
    name = stem.partition("-")[0]
    return re.sub(r"[_.]+", "-", name).lower()


def obstacle(journal: Journal, *, finished: bool, force: bool = False) -> "str | None":
    """Say why the journal must not be rolled back, if there is a reason. `force` overrules only later changes."""
    if not is_same_environment(journal):
        return f"the repair of {journal.started} was made to another environment, which stood at the same path"
    lost = lost_originals(journal, finished=finished)
    if lost:
        return (
            f"the backup in {journal.store} is incomplete: it cannot give back {lost[0]}; `rldoctor undo --prune` "
            "gives the backup up, and `rldoctor fix` then mends what is damaged"
        )
    if force:
        return None
    changed = changed_since(journal, finished=finished) or later_releases(journal)
    if changed:
        count = "1 file" if len(changed) == 1 else f"{len(changed):,} files"
        return f"{count} changed after the repair, such as {changed[0]}; `rldoctor undo --force` sets such files aside"
    return None
