"""What a log shows: the known errors in it, and a general reading of its last real traceback."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rldoctor.base.text.wording import sentence
from rldoctor.model.findings import Finding, advice
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.failures import narrative
from rldoctor.readers.failures.blame import Blame, assign_blame
from rldoctor.readers.failures.matching import Match, as_finding, find_matches
from rldoctor.readers.failures.owners import assign_owners
from rldoctor.readers.failures.recognition import is_a_bystanders_warning, traceback_text
from rldoctor.readers.failures.tracebacks import read_failure

_AROUND_TRACEBACK = 60_000
_TRY_IT = 'rldoctor fix --run "python YOUR_SCRIPT.py"'


class _LastTraceback:
    """Keeps the text around the last traceback of a stream, in constant memory."""

    def __init__(self) -> None:
        self.text = ""
        self._previous = ""  # the end of the piece before
        self._still_open = False  # the traceback may go on in the next piece

    def watch(self, pieces: Iterable[str]) -> Iterator[str]:
        for piece in pieces:
            start = max(piece.rfind("Traceback (most"), piece.rfind('File "'))
            if start >= 0:
                before = (self._previous + piece[:start])[-_AROUND_TRACEBACK:]
                self.text = before + piece[start : start + _AROUND_TRACEBACK]
            elif self._still_open:
                self.text += piece[:4000]
            self._previous = piece[-_AROUND_TRACEBACK:]
            self._still_open = start >= max(len(piece) - 4000, 0)
            yield piece


def read_log(pieces: Iterable[str], snapshot: Snapshot | None = None) -> list[Finding]:
    """Return a log's findings. The last real exception comes before what was only printed on the way to it."""
    last = _LastTraceback()
    matches = find_matches(last.watch(pieces))
    distributions = snapshot.distributions if snapshot else []
    installed = [distribution for distribution in distributions if distribution.modules]
    failure = assign_owners(read_failure(last.text), installed)
    blame = assign_blame(failure, installed)
    if not blame.failure.frames:
        return [as_finding(match) for match in matches]

    def named(name: str) -> str:
        if not snapshot:
            return name
        found = Packages(snapshot.distributions, {}).find(name)
        return str(found or name)

    findings = _findings_around_traceback(matches, blame, named)
    return sorted(findings, key=lambda finding: {"unknown": 1, "info": 2}.get(finding.severity, 0))


def _findings_around_traceback(matches: list[Match], blame: Blame, named: narrative.Namer) -> list[Finding]:
    """Turn a log's matches into findings, beginning with those that explain its last traceback."""
    final = find_matches([traceback_text(blame.failure)])
    final_errors = set(map(_which_error, final))
    bystanders = [match for match in matches if is_a_bystanders_warning(match, blame.failure)]
    if bystanders:
        # Each may have hidden what the traceback itself shows.
        others = [match for match in matches if match not in bystanders and _which_error(match) not in final_errors]
        matches = [*final, *others]

    fatal: list[Finding] = []
    fatal_but_general: list[Finding] = []
    earlier: list[Finding] = []
    rest: list[Finding] = []
    for match in matches:
        is_specific = not match.signature.generic and match.signature.severity == "error"
        if _which_error(match) not in final_errors:
            if is_specific:
                earlier.append(as_finding(match))
            else:
                rest.append(as_finding(match))
        elif is_specific:
            fatal.append(as_finding(match))
        elif blame.absence:  # a missing name explains itself
            fatal.append(_with_caller(match, blame, named))
        else:
            fatal_but_general.append(_with_caller(match, blame, named))
    reading = None if final else _general_reading(blame, named)
    if reading and reading.severity == "error":
        fatal.append(reading)
    elif not (final or earlier):
        fatal_but_general.append(reading or _unexplained(blame, named))
    # An ending that could have many causes, such as a lost worker, comes after the earlier error that explains it.
    return [*fatal, *earlier, *fatal_but_general, *rest]


def _which_error(match: Match) -> tuple[str, frozenset[tuple[str, str]]]:
    """Return a key that two matches share if they are one error, wherever in the log each was found."""
    return match.signature.id, frozenset(match.fields.items())


def _with_caller(match: Match, blame: Blame, named: narrative.Namer) -> Finding:
    finding = as_finding(match)
    if not blame.calling_package or not blame.absence or finding.severity == "info":
        return finding
    return replace(finding, cause=f"{narrative.account(blame, named)} {finding.cause}")


def _general_reading(blame: Blame, named: narrative.Namer) -> Finding | None:
    """Return what a traceback shows by itself, if anything.

    It shows a set-up fault only where one package's call to another does not fit.
    """
    said = f"{blame.failure.summary.rstrip('.')}. {narrative.account(blame, named)}"
    if blame.is_plain_bug:
        cure = advice("correct that line; no change of packages would help")
        return Finding("error", sentence(narrative.headline(blame)), said, cure, id="traceback-read")
    between_packages = blame.calling_package and blame.callee
    absence_involves_package = blame.absence and (blame.callee or blame.calling_package)
    if blame.is_circumstance or not (between_packages or absence_involves_package):
        return None
    caller = narrative.who(blame.caller)
    callee = blame.callee or "a package that it uses"
    cause = f"{said} Most often, {caller} was written for another release of {callee}."
    cure = advice("let rldoctor find the releases that work, by trying them with your own command", _TRY_IT)
    return Finding("error" if blame.absence else "warning", narrative.headline(blame), cause, cure, id="traceback-read")


def _unexplained(blame: Blame, named: narrative.Namer) -> Finding:
    cause = f"{blame.failure.summary.rstrip('.')}. {narrative.account(blame, named)} No known cause gives this error."
    cure = advice("let rldoctor run your command, and search for a cure", _TRY_IT)
    return Finding("unknown", narrative.headline(blame), cause, cure, id="log-not-recognised")
