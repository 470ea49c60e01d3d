"""requirements.txt, and the output of `pip freeze` and `pip list`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.model.findings import Location
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Pin, Spec, pin_of
from rldoctor.readers.specs.sources import local_path, project_in, source_pin

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[=\s]*(.*)", re.IGNORECASE | re.DOTALL)
_BEFORE_OPTION = re.compile(r"\s(?=--[a-z]|-[a-z](?:\s|https?:))")
_LISTED = re.compile(r"([A-Za-z0-9][\w.-]*)[ \t]+\(?(\d[\w.+!]*)\)?(?:[ \t]+[^;<>=\s].*)?")
# The heading of `pip list`, pip's own messages, and the fence of a Markdown code block.
_NOISE = re.compile(r"(?i)package\s+version.*|[- ]+|\[notice\].*|(warning|deprecation|note):.*|```\w*")
# These change how an install is done, and not which releases it takes.
_HARMLESS = {
    "--hash", "--config-settings", "--global-option", "--install-option", "--trusted-host", "--pre", "--prefer-binary",
    "--only-binary", "--no-binary", "--require-hashes", "--use-feature", "--no-index", "--no-cache-dir",
}  # fmt: skip


def read(text: str, path: Path, includes: Includes) -> Spec:
    spec = read_included(text, path, includes)
    if spec.unread and not spec.pins and spec.unread[0][0].file == str(path):
        where, line = spec.unread[0]
        raise UsageError(f"{where.file}:{where.line} is not a requirement: {line[:80]}")
    return spec


def read_included(text: str, path: Path, includes: Includes) -> Spec:
    """Reads a file that is known to hold requirements, so that no line of it is a reason to refuse it."""
    reader = RequirementLines(includes)
    reader.add_text(text, path)
    return reader.finish()


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields the lines without comments and with continuations joined, each with the number of its first line."""
    parts: list[str] = []
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        parts.append(line.removesuffix("\\"))
        is_only_comment = not line and bool(raw.strip())
        if line.endswith("\\") or (is_only_comment and len(parts) > 1):
            continue
        joined = " ".join(parts).strip()
        if joined:
            yield number - len(parts) + 1, joined
        parts = []


class RequirementLines:
    """Gathers lines in pip's language, from a file or from inside another format."""

    def __init__(self, includes: Includes) -> None:
        self.spec = Spec()
        self._includes = includes
        self._included: set[tuple[Path, bool]] = set()

    def finish(self) -> Spec:
        self.spec.apply_indexes()
        return self.spec

    def add_text(self, text: str, path: Path, *, constraint: bool = False) -> None:
        self._includes.count(text.count("\n"), path)
        for number, line in logical_lines(text):
            self.add_line(line, Location(str(path), number), constraint=constraint)

    def add_line(self, line: str, where: Location, *, constraint: bool = False) -> None:
        if _NOISE.fullmatch(line):
            return
        for part in map(str.strip, _BEFORE_OPTION.split(line)):
            if option := _OPTION.fullmatch(part):
                self._add_option(option[1], option[2].strip("'\""), where, constraint)
                continue
            pin = _listed(part, where) or source_pin(part, where)
            if pin:
                self._add_pin(replace(pin, constraint=constraint))
            elif part:
                self.spec.unread.append((where, part))
                if _is_mistyped(part):
                    self.spec.refused.append(where)

    def add_file(self, path: Path, where: Location, *, constraint: bool = False) -> None:
        key = (path.resolve(), constraint)
        if key not in self._included:
            with self._includes.opened(path, where) as text:
                self.add_text(text, path, constraint=constraint)
            self._included.add(key)

    def _add_option(self, flag: str, value: str, where: Location, constraint: bool) -> None:
        if flag in ("-r", "--requirement", "-c", "--constraint"):
            self._include(value, where, constraint or flag in ("-c", "--constraint"))
            return
        if flag in ("-e", "--editable"):
            pin = source_pin(value, where, editable=True)
            if pin:
                self._add_pin(pin)
                return
        if not add_index_option(self.spec, flag, value) and flag not in _HARMLESS:
            self.spec.unread.append((where, f"{flag} {value}".strip()))

    def _add_pin(self, pin: Pin) -> None:
        path = local_path(pin)
        if path is None or Path(path).is_absolute():
            self.spec.pins.append(pin)
            return
        project = self._project_at(path, pin) or Spec(pins=[pin])
        self.spec.pins += project.pins
        self.spec.unread += project.unread
        self.spec.python = self.spec.python or project.python

    def _project_at(self, path: str, pin: Pin) -> Spec | None:
        """Reads the project at a relative path, if there is one.

        pip takes a path from the working folder: the file's own, or the one above a folder of such files.
        """
        here = Path(pin.location.file).absolute().parent
        folders = [here]
        if "req" in here.name.lower():
            folders.append(here.parent)
        for folder in folders:
            project = project_in(folder / path, pin, self._includes)
            if project:
                return project
        return None

    def _include(self, name: str, where: Location, constraint: bool) -> None:
        path = Path(where.file).parent / name.replace("\\", "/")
        if "://" in name or "$" in name or len(name) > 250:
            self.spec.unread.append((where, f"-r {name}"))
        elif path.is_file():
            self.add_file(path, where, constraint=constraint)
        else:
            raise UsageError(f"{where.file}:{where.line} includes {path}, which does not exist")


def add_index_option(spec: Spec, flag: str, value: str) -> bool:
    """Notes an option of pip's or uv's that says where to look. Returns whether it was one."""
    if flag in ("-i", "--index-url", "--default-index"):
        spec.index_url = value
    elif flag in ("--extra-index-url", "--index"):
        spec.extra_index_urls.append(re.sub(r"^[\w-]+=", "", value))
    elif flag in ("-f", "--find-links"):
        spec.find_links.append(value)
    else:
        return False
    return True


def _listed(line: str, where: Location) -> Pin | None:
    """Reads a row of `pip list`, or of `conda list` without its heading."""
    row = _LISTED.fullmatch(line)
    if not row:
        return None
    name = "torch" if row[1] == "pytorch" else row[1]
    pin = pin_of(f"{name}=={row[2]}", where)
    if pin is None:
        return None
    return replace(pin, is_found=True)


def _is_mistyped(requirement: str) -> bool:
    """Tells whether it has an operator that no installer takes, as in `gym=0.21`, or no version after `==`."""
    has_wrong_operator = re.fullmatch(r"[\w.\[\],-]+ ?(=|=>|=<|<>) ?[\d.*]+", requirement)
    return bool(has_wrong_operator or re.fullmatch(r"[\w.-]+ ?==", requirement))
