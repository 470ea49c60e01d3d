"""The signatures that fit a failure, and the remedies that they carry."""

import re
from dataclasses import replace

from rldoctor.matrices import lookup
from rldoctor.matrices.signature_files import SignatureRemedy
from rldoctor.model.failure import Failure
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.failures.absences import find_absence
from rldoctor.readers.failures.matching import Match, as_finding, find_matches, is_plain_word

_PACKAGES_WARNING = re.compile(r"-packages[/\\](?P<package>\w+)[/\\]\S{1,200}\.py:\d+: \w+: ")


def traceback_text(failure: Failure) -> str:
    """The final chain of exceptions alone, in Python's own layout."""
    lines = []
    for raised in failure.chain:
        lines += [f'  File "{f.file}", line {f.line}, in {f.function}\n    {f.code}' for f in raised.frames[-12:]]
        lines.append(str(raised))
    return "\n".join(lines)


def recognise(failure: Failure) -> list[Match]:
    """The faults that a failure shows, best first. Outside its traceback, only a specific signature counts."""
    last = find_matches([traceback_text(failure)])
    seen = {match.signature.id for match in last}
    earlier = [
        match
        for match in find_matches([failure.output])
        if match.signature.id not in seen and not (failure.chain and match.signature.generic)
        if not is_a_bystanders_warning(match, failure)
    ]
    matches = [match for match in [*last, *earlier] if match.signature.severity != "info"]
    return sorted(matches, key=lambda match: (match.signature.severity != "error", match.signature.generic))


def is_a_bystanders_warning(match: Match, failure: Failure) -> bool:
    """Where a name is missing, a warning from a package that is not in the traceback is not the reason."""
    warned = _PACKAGES_WARNING.search(match.excerpt)
    if not warned or not find_absence(failure):
        return False
    files = (frame.file for raised in failure.chain for frame in raised.frames)
    return not any(warned["package"] in re.split(r"[/\\]", file) for file in files)


def with_remedies(match: Match, snapshot: Snapshot) -> Finding:
    """The match as a finding that `fix` can act on in this environment."""
    finding = as_finding(match)
    remedies = tuple(filter(None, (_remedy(each, match, snapshot) for each in match.signature.remedies)))
    if not remedies or not finding.fix:
        return finding
    return replace(finding, fix=replace(finding.fix, commands=(), remedies=remedies))


def _remedy(written: SignatureRemedy, match: Match, snapshot: Snapshot) -> Remedy | None:
    name, _, value = written.variable.partition("=")
    if name and snapshot.variables.get(name, "").lower() != value:
        return None
    fields = {name: value for name, value in match.fields.items() if is_plain_word(value)}
    try:
        require = tuple(text.format_map(fields) for text in written.require)
        rows = [lookup.system_package(file.format_map(fields)) for file in written.system_files]
    except KeyError:
        return None
    system = tuple(getattr(row, snapshot.host.package_manager or "", "") for row in rows)
    return (
        Remedy(require=require, system=tuple(word for names in system for word in names.split()))
        if all(system)
        else None
    )
