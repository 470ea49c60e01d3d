"""The signatures that fit a failure, and the remedies that they carry."""

import re
from dataclasses import replace

from rldoctor.matrices import lookup
from rldoctor.matrices.signature_files import SignatureRemedy
from rldoctor.model.failure import Failure
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.failures.absences import find_absence
from rldoctor.readers.failures.matching import Match, as_finding, find_matches, is_plain_word

_PACKAGES_WARNING = re.compile(r"-packages[/\\](?P<package>\w+)[/\\]\S{1,200}\.py:\d+: \w+: ")


def traceback_text(failure: Failure) -> str:
    """Write out the final chain of exceptions alone, in Python's own layout."""
    lines = []
    for raised in failure.chain:
        for frame in raised.frames[-12:]:
            lines.append(f'  File "{frame.file}", line {frame.line}, in {frame.function}\n    {frame.code}')
        lines.append(str(raised))
    return "\n".join(lines)


def recognise(failure: Failure) -> list[Match]:
    """List the faults that a failure shows, best first. Outside its traceback, only a specific signature counts."""
    last = find_matches([traceback_text(failure)])
    seen = {match.signature.id for match in last}
    earlier = []
    for match in find_matches([failure.output]):
        if match.signature.id in seen or (failure.chain and match.signature.generic):
            continue
        if not is_a_bystanders_warning(match, failure):
            earlier.append(match)
    matches = [match for match in [*last, *earlier] if match.signature.severity != "info"]
    return sorted(matches, key=lambda match: (match.signature.severity != "error", match.signature.generic))


def is_a_bystanders_warning(match: Match, failure: Failure) -> bool:
    """Tell whether the match is a warning from a package that is not in the traceback, where a name is missing.

    Such a warning is not the reason for the failure.
    """
    warned = _PACKAGES_WARNING.search(match.excerpt)
    if not warned or not find_absence(failure):
        return False
    for raised in failure.chain:
        for frame in raised.frames:
            if warned["package"] in re.split(r"[/\\]", frame.file):
                return False
    return True


def with_remedies(match: Match, snapshot: Snapshot) -> Finding:
    """Return the match as a finding that `fix` can act on in this environment."""
    finding = as_finding(match)
    remedies = []
    for written in match.signature.remedies:
        remedy = _remedy(written, match, snapshot)
        if remedy:
            remedies.append(remedy)
    if not remedies or not finding.fix:
        return finding
    return replace(finding, fix=replace(finding.fix, commands=(), remedies=tuple(remedies)))


def _remedy(written: SignatureRemedy, match: Match, snapshot: Snapshot) -> Remedy | None:
    name, _, value = written.variable.partition("=")
    if name and snapshot.variables.get(name, "").lower() != value:
        return None
    if written.swap:
        return _swap(written.swap[0], written.swap[1], snapshot)
    fields = {name: value for name, value in match.fields.items() if is_plain_word(value)}
    try:
        require = tuple(text.format_map(fields) for text in written.require)
        rows = [lookup.system_package(file.format_map(fields)) for file in written.system_files]
    except KeyError:
        return None
    for name in match.signature.packages:
        moves_it = any(re.match(rf"{re.escape(name)}[<>]", text) for text in require)
        if moves_it and not Packages.of(snapshot).find(name):
            return None  # the log is like that package's, but it is not here to be moved
    system_packages: list[str] = []
    for row in rows:
        names = getattr(row, snapshot.host.package_manager or "", "")
        if not names:
            return None
        system_packages += names.split()
    return Remedy(require=require, system=tuple(system_packages))


def _swap(old: str, new: str, snapshot: Snapshot) -> Remedy | None:
    """Replace a distribution with the same release of another that has its modules."""
    version = snapshot.versions.get(old)
    return Remedy(require=(f"{new}=={version}",), remove=(old,)) if version else None
