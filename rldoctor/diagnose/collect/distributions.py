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
        named = (path for start in beginnings for path in self.binaries if os.path.basename(path).startswith(start))
        return next(filter(os.path.isfile, map(self.path, named)), None)

    @cached_property
    def binaries(self) -> list[str]:
        marked = (path for path, _, _ in self.files if ".so" in path or ".pyd" in path or ".dll" in path)
        return [path for path in marked if _BINARY.search(path)]


def read_distributions(interpreter: Interpreter, gaps: list[str]) -> list[Installed]:
    found = []
    for folder in {os.path.realpath(folder): folder for folder in interpreter.path}.values():
        if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
            gaps.append(f"{folder} cannot be read")
        names = [
            name for name in names_in(folder) if name.endswith((".dist-info", ".egg-info")) and name[0] not in "~-"
        ]
        here = [read_distribution(os.path.join(folder, name)) for name in names]
        # Of two records of one distribution, the first is the one that counts.
        found += sorted(
            here, key=lambda each: (each.facts.name, bool(each.facts.unreadable), _age(each.facts.metadata))
        )
        if folder.endswith(".egg"):
            found.append(_read_egg(folder))
    return found


def _age(path: str) -> float:
    return -os.lstat(path).st_mtime


def _read_egg(path: str) -> Installed:
    """What `setup.py install` leaves: a folder or a zip file, named for the release."""
    egg = read_distribution(os.path.join(path, "EGG-INFO"))
    name, version = [*os.path.basename(path).split("-"), ""][:2]
    egg.facts.name, egg.facts.version, egg.facts.unreadable = normalised(name), version, None
    return egg


def read_distribution(metadata: str) -> Installed:
    def part(name: str, limit: int = 1 << 20) -> str:
        return peek(os.path.join(metadata, name), limit)

    wheel = metadata.endswith(".dist-info")
    text = part("METADATA") if wheel else part("PKG-INFO") or peek(metadata)
    fields = [
        (key.lower(), value.strip()) for key, value in _FIELD.findall(re.split(r"\r?\n\r?\n", text, maxsplit=1)[0])
    ]
    single = dict(reversed(fields))
    folder_name, folder_version = [*os.path.basename(metadata).rpartition(".")[0].split("-"), ""][:2]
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


def _top_level(files: list[Entry]) -> list[str]:
    heads = {entry.path.partition("/")[0] for entry in files if entry.path.endswith((".py", ".so", ".pyd"))}
    names = {head.partition(".")[0] for head in heads if "." not in head or head.endswith((".py", ".so", ".pyd"))}
    return sorted(name for name in names if name.isidentifier() and not name.startswith("__"))


def _egg_requirements(text: str) -> list[str]:
    """requires.txt as Requires-Dist lines. Its sections are [extra], [:marker] or [extra:marker]."""
    requirements, marker = [], ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, condition = line.strip("[]").partition(":")
            marker = " and ".join(filter(None, [condition and f"({condition})", extra and f'extra == "{extra}"']))
        else:
            requirements.append(f"{line}; {marker}" if marker else line)
    return requirements
