"""The distributions on an interpreter's path, read from their metadata folders."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.base.text.secrets import without_secrets
from rldoctor.diagnose.collect.records import Entry, parse_installed_files, parse_record
from rldoctor.model.requirements import is_valid_name, normalised
from rldoctor.model.snapshot import Distribution, Interpreter

_FIELD = re.compile(r"^(Name|Version|Requires-Dist|Requires-Python):[ \t]*(.*)$", re.MULTILINE | re.IGNORECASE)
_BINARY = re.compile(r"\.(so(\.[\w.]+)?|pyd|dll)$", re.IGNORECASE)
_MODULE_ENDINGS = (".py", ".so", ".pyd")


@dataclass
class Installed:
    """A distribution with its file list, which is too long to keep in a snapshot."""

    facts: Distribution
    files: list[Entry] = field(default_factory=list)

    def path(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self.facts.location, relative))

    def paths_ending(self, *endings: str) -> list[str]:
        return [self.path(entry.path) for entry in self.files if entry.path.endswith(endings)]

    def binary(self, *beginnings: str) -> str | None:
        """Find the first compiled file whose name begins with one of these."""
        for beginning in beginnings:
            for relative in self.binaries:
                if os.path.basename(relative).startswith(beginning):
                    path = self.path(relative)
                    if os.path.isfile(path):
                        return path
        return None

    @cached_property
    def binaries(self) -> list[str]:
        binaries = []
        for path, _, _ in self.files:
            # The plain tests spare most paths the slower regex.
            if (".so" in path or ".pyd" in path or ".dll" in path) and _BINARY.search(path):
                binaries.append(path)
        return binaries


def read_distributions(interpreter: Interpreter, gaps: list[str]) -> list[Installed]:
    found = []
    folders = {os.path.realpath(folder): folder for folder in interpreter.path}
    for folder in folders.values():
        if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
            gaps.append(f"{folder} cannot be read")
        here = []
        for name in names_in(folder):
            if name.endswith((".dist-info", ".egg-info")) and name[0] not in "~-":  # not pip's leftovers
                here.append(read_distribution(os.path.join(folder, name)))
        found += sorted(here, key=_precedence)
        if folder.endswith(".egg"):
            found.append(_read_egg(folder))
    return found


def _precedence(installed: Installed) -> tuple[str, bool, float]:
    """Sort by name, then the readable, then the newest. Of two records of one distribution, the first counts."""
    facts = installed.facts
    return facts.name, bool(facts.unreadable), -os.lstat(facts.metadata).st_mtime


def _read_egg(path: str) -> Installed:
    """Read what `setup.py install` leaves: a folder or a zip file, named for the release."""
    egg = read_distribution(os.path.join(path, "EGG-INFO"))
    name, version = _name_and_version(os.path.basename(path))
    egg.facts.name = normalised(name)
    egg.facts.version = version
    egg.facts.unreadable = None
    return egg


def _name_and_version(stem: str) -> tuple[str, str]:
    """Split a file name such as gym-0.21.0-py3.8. The version is empty if there is none."""
    name, _, rest = stem.partition("-")
    return name, rest.partition("-")[0]


def read_distribution(metadata: str) -> Installed:
    def part(name: str, limit: int = 1 << 20) -> str:
        return peek(os.path.join(metadata, name), limit)

    wheel = metadata.endswith(".dist-info")
    if wheel:
        text = part("METADATA")
    else:
        text = part("PKG-INFO") or peek(metadata)
    fields = _header_fields(text)
    single = dict(reversed(fields))  # the first of each name
    folder_name, folder_version = _name_and_version(os.path.basename(metadata).rpartition(".")[0])
    name = normalised(single.get("name", ""))
    facts = Distribution(
        name=name if is_valid_name(name) else normalised(folder_name),
        version=single.get("version") or folder_version,
        location=os.path.dirname(metadata),
        metadata=metadata,
        installer=part("INSTALLER", 100).strip(),
        requires=[value for key, value in fields if key == "requires-dist"] or _egg_requirements(part("requires.txt")),
        requires_python=single.get("requires-python", ""),
    )
    origin = "" if facts.installer == "conda" else part("direct_url.json")  # conda's names the folder it was built in
    developed = not wheel and not facts.location.endswith("-packages")
    facts.editable = developed or '"dir_info"' in origin or '"vcs_info"' in origin
    facts.from_index = not origin and not developed
    if url := re.search(r'"url":\s*"([^"?]*)', origin):
        facts.origin = without_secrets(url[1])
    files, bad_lines = parse_record(part("RECORD", 1 << 26))
    if not is_valid_name(name) or "version" not in single:
        facts.unreadable = "its METADATA is missing or has no name and version"
    elif bad_lines:
        facts.unreadable = f"{bad_lines} of the lines in its RECORD make no sense"
    files = files or parse_installed_files(part("installed-files.txt", 1 << 26), metadata)
    facts.modules = _top_level(files) or part("top_level.txt").split()
    return Installed(facts, files)


def _header_fields(text: str) -> list[tuple[str, str]]:
    """Return the wanted fields from above the first blank line, with their names in lower case."""
    header = re.split(r"\r?\n\r?\n", text, maxsplit=1)[0]
    return [(key.lower(), value.strip()) for key, value in _FIELD.findall(header)]


def _top_level(files: list[Entry]) -> list[str]:
    heads = {entry.path.partition("/")[0] for entry in files if entry.path.endswith(_MODULE_ENDINGS)}
    names = set()
    for head in heads:
        if "." in head and not head.endswith(_MODULE_ENDINGS):
            continue
        name = head.partition(".")[0]
        if name.isidentifier() and not name.startswith("__"):
            names.add(name)
    return sorted(names)


def _egg_requirements(text: str) -> list[str]:
    """Turn requires.txt into Requires-Dist lines."""
    requirements = []
    marker = ""
    for line in map(str.strip, text.splitlines()):
        if not line:
            continue
        if line.startswith("["):
            marker = _section_marker(line)
        elif marker:
            requirements.append(f"{line}; {marker}")
        else:
            requirements.append(line)
    return requirements


def _section_marker(heading: str) -> str:
    """Turn a heading of requires.txt, which is [extra], [:marker] or [extra:marker], into a marker."""
    extra, _, condition = heading.strip("[]").partition(":")
    clauses = []
    if condition:
        clauses.append(f"({condition})")
    if extra:
        clauses.append(f'extra == "{extra}"')
    return " and ".join(clauses)
