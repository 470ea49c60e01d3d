"""What a journal holds, and its form on disk, which docs/formats.md describes."""

import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from .files import PARTIAL, Folder, Stamp

FORMAT_VERSION = 1


class UnreadableJournalError(Exception):
    """A journal is damaged, or comes from a later release."""


class File(NamedTuple):
    """A path that a step changes."""

    path: str
    existed: bool
    before: "Stamp | None"  # None also in journals of the first release, which did not keep it
    after: "Stamp | None"


class Step(NamedTuple):
    """Files that change together. A backup is named by its file's place in the list, so a dropped file leaves None."""

    files: "list[File | None]"
    folders: "list[Folder]"
    whole: "str | None"  # while conda is at work, the folder whose every file is listed
    lent: bool  # another program is at work on the listed files, so what they will hold is not known


class Witness(NamedTuple):
    """Something that was made with the environment, and that another at the same path would have made anew."""

    path: str
    modified_ns: int


class Entry(NamedTuple):
    """A file of a step, with the place of its backup."""

    step: Step
    file: File
    backup: str


class Journal(NamedTuple):
    started: str
    store: str  # the folder of the backups
    roots: "list[str]"  # folders that are never deleted; the first is the environment's prefix
    changes: "list[str]"  # in words
    before: "dict[str, str | None]"  # the version of each distribution that it changed
    present: "list[str]"  # the metadata folder of each distribution that was there
    system: "list[str]"  # the system packages that it installed
    steps: "list[Step]"
    witnesses: "list[Witness] | None"  # None in journals of the first release

    @property
    def stage(self) -> str:
        return os.path.join(self.store, "stage")

    @property
    def set_aside(self) -> str:
        return self.store + "-set-aside"

    def backups_of(self, number: int) -> str:
        return os.path.join(self.store, str(number))

    def entries_of(self, number: int) -> "list[Entry]":
        step = self.steps[number]
        folder = self.backups_of(number)
        entries = []
        for index, file in enumerate(step.files):
            if file:
                entries.append(Entry(step, file, os.path.join(folder, str(index))))
        return entries

    def entries(self) -> "Iterator[Entry]":
        for number in range(len(self.steps)):
            yield from self.entries_of(number)


def save(journal: Journal, path: str) -> None:
    document = {"format": FORMAT_VERSION, **journal._asdict(), "steps": [_stored(step) for step in journal.steps]}
    with open(path + PARTIAL, "w", encoding="ascii") as file:
        file.write(json.dumps(document))
        file.flush()
        os.fsync(file.fileno())
    os.replace(path + PARTIAL, path)


def load(path: str) -> Journal:
    try:
        with open(path, encoding="utf-8") as file:
            document = json.load(file)
        if document["format"] > FORMAT_VERSION:
            raise UnreadableJournalError(
                f"{path} has format {document['format']}, and this rldoctor reads up to {FORMAT_VERSION}"
            )
        return _journal(document)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UnreadableJournalError(f"the journal {path} is damaged, so nothing was changed ({error})") from error


def _stored(step: Step) -> "dict[str, Any]":
    return {
        **step._asdict(),
        "files": [file and [file.path, file.existed, file.after] for file in step.files],
        "stamps": [file and file.before for file in step.files],
    }


def _journal(stored: "dict[str, Any]") -> Journal:
    witnesses = stored.get("witnesses")
    return Journal(
        started=_text(stored["started"]),
        store=_text(stored["store"]),
        roots=_texts(stored["roots"]),
        changes=_texts(stored["changes"]),
        before={name: version and _text(version) for name, version in stored["before"].items()},
        present=_texts(stored["present"]),
        system=_texts(stored["system"]),
        steps=[_step(step) for step in stored["steps"]],
        witnesses=_witnesses(witnesses),
    )


def _witnesses(stored: "list[Any] | None") -> "list[Witness] | None":
    if stored is None:
        return None
    return [Witness(_text(path), int(time)) for path, time in stored]


def _step(stored: "dict[str, Any]") -> Step:
    stamps = stored.get("stamps") or [None] * len(stored["files"])
    return Step(
        files=[file and _file(file, stamps[index]) for index, file in enumerate(stored["files"])],
        folders=[Folder(_text(path), *map(int, numbers)) for path, *numbers in stored.get("folders", [])],
        whole=stored["whole"] and _text(stored["whole"]),
        lent=bool(stored.get("lent") or stored["whole"]),
    )


def _file(stored: "list[Any]", before: "list[int] | None") -> File:
    path, existed, after = stored
    return File(_text(path), bool(existed), _stamp(before), _stamp(after))


def _stamp(stored: "list[int] | None") -> "Stamp | None":
    if stored is None:
        return None
    return Stamp(*map(int, stored))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value


def _texts(values: "list[object]") -> "list[str]":
    return [_text(value) for value in values]
