"""Files on disk against what RECORD says. Every file is sized; only disputed ones are hashed."""

import base64
import hashlib
import os
import re
from collections import defaultdict
from functools import lru_cache

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.python_source import parse_python
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.collect.distributions import Installed
from rldoctor.diagnose.collect.records import Entry
from rldoctor.hardware.binary.elf import Elf
from rldoctor.hardware.binary.image import MalformedError
from rldoctor.model.snapshot import Damage, Interpreter, Overlap

# Not needed at run time: images often strip these, and careless wheels often share them.
_INERT = re.compile(
    r"^\.\./|^[^/]*\.(dist|egg)-info/|(^|/)(tests?|docs?|examples?|benchmarks?|include)/|(^|/)__pycache__(/|$)|^(scripts|build)/"
    r"|\.(py[cio]|pxd|pyx|h|hpp|cuh|inc|c|cc|cpp|a|lib|md|rst|typed|cmake|exe)$|(^|/)(LICEN[CS]E|README|NOTICE)[^/]*$"
)
_CODE = re.compile(r"\.(py|pyd|dll|so(\.[\w.]+)?)$")
_BLOCK = 4096  # a full disk cuts a file at the end of one
_SAMPLE = 5
_MOST_HASHED_BYTES = 64 << 20
_MOST_STUB_BYTES = 2000


def find_overlaps(installed: list[Installed]) -> tuple[list[Overlap], set[tuple[str, str]]]:
    """Return the overlaps, and each (location, path) that more than one distribution claims."""
    groups: dict[tuple[int, ...], list[list[Entry]]] = defaultdict(list)
    shared = set()
    for (location, path), claims in _claims(installed).items():
        if len(claims) > 1:
            shared.add((location, path))
            digests = {entry.digest for entry in claims.values()}
            if len(digests) > 1 and not _INERT.search(path):
                groups[tuple(claims)].append(list(claims.values()))
    overlaps = []
    for indices, disputes in groups.items():
        is_within_larger_group = any(set(indices) < set(other) for other in groups)
        if is_within_larger_group or all(map(_is_namespace_stub, disputes)):
            continue
        rivals = [installed[index] for index in indices]
        overlaps.append(_overlap(rivals, disputes))
    _digest.cache_clear()
    return overlaps, shared


def _is_namespace_stub(entries: list[Entry]) -> bool:
    """Tell whether the file is a stub of a folder's __init__.py, of which namespace packages each bring their own."""
    return entries[0].path.endswith("__init__.py") and _largest_size(entries) <= _MOST_STUB_BYTES


def _largest_size(entries: list[Entry]) -> int:
    return max(entry.size or 0 for entry in entries)


def _claims(installed: list[Installed]) -> dict[tuple[str, str], dict[int, Entry]]:
    """Map each (location, path) to its entries, by index in `installed`, for the distributions that share a module."""
    owners = defaultdict(list)
    for index, package in enumerate(installed):
        for module in package.facts.modules:
            owners[package.facts.location, module].append(index)
    sharing = set()
    for indices in owners.values():
        if len(indices) > 1:
            sharing.update(indices)
    claims: dict[tuple[str, str], dict[int, Entry]] = defaultdict(dict)
    for index in sorted(sharing):
        package = installed[index]
        for entry in package.files:
            claims[package.facts.location, entry.path][index] = entry
    return claims


def _overlap(rivals: list[Installed], disputes: list[list[Entry]]) -> Overlap:
    disputes.sort(key=_largest_size, reverse=True)
    on_disk = [0] * len(rivals)
    for entries in disputes:
        path = rivals[0].path(entries[0].path)
        size = _size(path)
        fitting = [index for index, entry in enumerate(entries) if entry.size == size]
        if len(fitting) > 1 and (size or 0) < _MOST_HASHED_BYTES:
            fitting = [index for index in fitting if entries[index].digest == _digest(path)]
        if len(fitting) == 1:
            on_disk[fitting[0]] += 1
    binaries = set(rivals[0].binaries)
    return Overlap(
        names=[rival.facts.name for rival in rivals],
        versions=[rival.facts.version for rival in rivals],
        on_disk=on_disk,
        disputed=len(disputes),
        sample=disputes[0][0].path,
        binary=any(entries[0].path in binaries for entries in disputes),
    )


def find_damage(installed: Installed, shared: set[tuple[str, str]]) -> Damage | None:
    location = installed.facts.location
    missing = []
    damage = Damage()
    # conda and the system's packagers rewrite files after RECORD is made.
    sizes_hold = installed.facts.installer not in ("conda", "rpm", "debian")
    prefix = location + os.sep
    for relative, _, recorded in installed.files:
        if relative.endswith((".h", ".pyc")):  # half of torch's entries; the rest of _INERT is tried only on a fault
            continue
        size = _size(prefix + relative)
        if (size is not None and recorded in (None, size)) or _INERT.search(relative):
            continue
        if size is None:
            if recorded != 0 and (sizes_hold or relative.endswith(".py")):
                missing.append(relative)
        elif (location, relative) not in shared:
            if size < (recorded or 0) and _is_cut_short(prefix + relative, size, sizes_hold):
                damage.truncated.append(relative)
            elif sizes_hold:
                damage.modified.append(relative)
    damage.loses_code = any(map(_CODE.search, missing + damage.truncated))
    damage.missing = sorted(missing, key=len)[:_SAMPLE]
    damage.missing_count = len(missing)
    del damage.modified[_SAMPLE:]
    del damage.truncated[_SAMPLE:]
    if missing or damage.truncated or damage.modified:
        return damage
    return None


def _is_cut_short(path: str, size: int, sizes_hold: bool) -> bool:
    """Tell whether a file was cut short, as opposed to edited or stripped, which also make it smaller."""
    if not size:
        return True
    if ".so" in os.path.basename(path):
        try:
            Elf(path)
        except (MalformedError, OSError):
            return True
        return False
    ends_with_block = size % _BLOCK == 0
    if path.endswith(".py"):
        return not _parses(peek(path, size)) or (sizes_hold and ends_with_block)
    return sizes_hold and (ends_with_block or path.endswith((".dll", ".pyd")))


def _parses(source: str) -> bool:
    try:
        parse_python(source)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def find_leftovers(interpreter: Interpreter) -> list[str]:
    """Return what pip renames while it replaces a package, and deletes only if it gets to the end."""
    leftovers = []
    for folder in dict.fromkeys(interpreter.site):
        for name in names_in(folder):
            if name[0] in "~-":
                leftovers.append(os.path.join(folder, name))
    return leftovers


def _size(path: str) -> int | None:
    try:
        return os.stat(path).st_size
    except (OSError, ValueError):
        return None


@lru_cache(1)
def _digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(file.read()).digest()).decode().rstrip("=")
    except OSError:
        return ""
