"""Finding signatures in a stream of text, in constant memory.

Regular expressions run only near an anchor, and anchors are sought only in pieces that hold all their words.
"""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from rldoctor.matrices.signature_files import Signature
from rldoctor.model.findings import SEVERITIES, Finding, Fix
from rldoctor.readers.failures.fields import LOOKUPS, Fields
from rldoctor.readers.failures.logs import plain, unwrapped
from rldoctor.registry.catalogue import signatures

PATTERN_REACH = 1500  # characters either side of an anchor, for a signature's pattern
CONTEXT_REACH = 4000  # the same, for its `context` and `unless`
GENERIC_REACH = 600  # a generic match gives way to a specific one this near
_TRIES_PER_PIECE = 12
_MOST_MATCHES = 3  # of one signature
_SMALL_LOG = 1 << 20  # past this, lines that only differ in their numbers are tried once
# For bytes.translate: letters in lower case, line ends as they are, and a space for all else.
_LETTERS_ONLY = re.sub(rb"[^a-z\n]", b" ", bytes(range(256)).lower())
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_MOST_REMEMBERED_LINES = 100_000
_PLAIN_WORD = re.compile(r"\w[\w.+=<>,\[\] -]*")  # nothing from a log may become a shell word or an option


@dataclass(frozen=True)
class Match:
    signature: Signature
    fields: Fields
    position: int
    excerpt: str


def find_matches(pieces: Iterable[str]) -> list[Match]:
    """Return the matches, most important first, without those that another explains away."""
    scanner = _Scanner()
    offset = 0
    carried = ""  # the end of the piece before, as context
    for piece in pieces:
        if piece:
            scanner.scan(carried + piece, offset - len(carried))
            offset += len(piece)
            carried = piece[-CONTEXT_REACH:]
    matches: list[Match] = []
    for found in scanner.matches.values():
        matches += found
    return sorted(_without_explained(matches), key=_importance)


def _without_explained(matches: list[Match]) -> list[Match]:
    """Drop the matches that another supersedes, and the generic ones that are near a specific one."""
    superseded: set[str] = set()
    for match in matches:
        superseded.update(match.signature.supersedes)
    matches = [match for match in matches if match.signature.id not in superseded]
    specific = [match for match in matches if not match.signature.generic and match.signature.severity != "info"]
    kept = []
    for match in matches:
        if not any(_outdoes(other, match) for other in specific):
            kept.append(match)
    return kept


def _importance(match: Match) -> tuple[int, bool, int]:
    return SEVERITIES.index(match.signature.severity), match.signature.generic, match.position


def _outdoes(specific: Match, match: Match) -> bool:
    as_grave = specific.signature.severity == "error" or match.signature.severity != "error"
    return match.signature.generic and as_grave and abs(match.position - specific.position) <= GENERIC_REACH


def _words(text: str) -> bytes:
    return text.encode(errors="replace").translate(_LETTERS_ONLY)


def _shape(text: str) -> bytes:
    """Return a text's words without their digits, so that lines which differ only in their numbers are the same."""
    return text.encode(errors="replace").translate(_LETTERS_ONLY, b"0123456789")


@cache
def _shape_words(anchor: str) -> frozenset[bytes]:
    return frozenset(_shape(anchor).split())


@cache
def _anchors() -> list[tuple[frozenset[bytes], str, Signature]]:
    """List every anchor, between the words that it needs and its signature."""
    anchors = []
    for signature in signatures():
        for anchor in signature.anchors:
            anchors.append((frozenset(_words(anchor).split()), anchor, signature))
    return anchors


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


class _Scanner:
    def __init__(self) -> None:
        self.matches: dict[str, list[Match]] = defaultdict(list)
        self._seen_lines: set[bytes] = set()
        self._tries: Counter[str] = Counter()

    def scan(self, text: str, offset: int) -> None:
        """Record the matches in one piece of the log.

        A training log repeats a few lines endlessly, so only the neighbourhood of a new kind of line is read.
        """
        if offset + len(text) < _SMALL_LOG:
            self._scan_views(text, offset)
            return
        shapes = _shape(text).split(b"\n")
        if len(self._seen_lines) > _MOST_REMEMBERED_LINES or len(text) > 1000 * len(shapes):
            self._seen_lines.clear()
        new = [shape for shape in dict.fromkeys(shapes) if shape not in self._seen_lines]
        self._seen_lines.update(new)
        words = b" ".join(new).split()
        known = set(words)
        prose = b" ".join(words)
        for _, anchor, signature in _anchors():
            if not _shape_words(anchor) <= known:
                continue
            phrase = b" ".join(_shape(anchor).split())  # empty if the anchor has no letters
            is_present = phrase in prose if phrase else anchor in text
            if is_present and self._wanted(signature):
                self._scan_views(text, offset)
                return

    def _wanted(self, signature: Signature) -> bool:
        return len(self.matches[signature.id]) < _MOST_MATCHES and self._tries[signature.id] < 50 * _TRIES_PER_PIECE

    def _scan_views(self, text: str, offset: int) -> None:
        """Scan the text as it is, and with lines rejoined at its greatest width.

        Which comes first depends on whether it looks wrapped.
        """
        rejoined = unwrapped(text)
        wrapped = _is_wrapped(text)
        before = {id: len(found) for id, found in self.matches.items()}
        forms = [rejoined, text] if wrapped else [text, rejoined]
        views = [plain(form) for form in forms if form]
        for view in views:
            words = set(_words(view).split())
            lowered = view.translate(_ASCII_LOWER)
            done = {id for id, found in self.matches.items() if len(found) > before.get(id, 0)}
            doubtful = not wrapped and view is not views[0]
            for needed, anchor, signature in _anchors():
                if not needed <= words or signature.id in done:
                    continue
                # Rejoining lines that were never wrapped must not overturn what the true text has ruled out.
                if doubtful and (signature.unless or "(?<!" in str(signature.pattern)):
                    continue
                if self._wanted(signature):
                    for position in islice(_occurrences(lowered, anchor), _TRIES_PER_PIECE):
                        self._try(signature, view, position, offset)

    def _try(self, signature: Signature, text: str, position: int, offset: int) -> None:
        self._tries[signature.id] += 1
        fields = _fields(signature, text, position)
        found = self.matches[signature.id]
        if fields is None or len(found) >= _MOST_MATCHES:
            return
        excerpt = text[max(position - 80, 0) : position + 160]
        match = Match(signature, fields, offset + position, excerpt)
        if all(as_finding(other).title != as_finding(match).title for other in found):
            found.append(match)


def _is_wrapped(text: str) -> bool:
    lengths = [len(line) for line in text.replace("\r", "").split("\n")]
    return lengths.count(max(lengths)) > 1


def _occurrences(text: str, anchor: str) -> Iterator[int]:
    """Yield each place where the anchor stands as whole words.

    They come from both ends inwards, since the error that matters is usually a log's first or its last.
    """
    low = 0
    high = len(text)
    forward = True
    while True:
        if forward:
            start = text.find(anchor, low, high)
            low = start + 1
        else:
            start = text.rfind(anchor, low, high)
            high = start + len(anchor) - 1
        if start < 0:
            return
        end = start + len(anchor)
        edges = (text[start - 1 : start] + anchor[0], anchor[-1] + text[end : end + 1])
        cuts_a_word = any(len(edge) == 2 and edge.isascii() and edge.isalpha() for edge in edges)
        if not cuts_a_word:
            forward = not forward
            yield start


def _fields(signature: Signature, text: str, position: int) -> Fields | None:
    """Return what the signature captures around the anchor at `position`, or None if it does not match there."""
    shared = _context_fields(signature, text, position)
    if shared is None:
        return None
    if signature.pattern is None:
        captures = [shared]
    else:
        nearest = _nearest_first(signature.pattern, text, position)
        captures = [{**shared, **found.groupdict("")} for found in nearest[:5]]
    for fields in captures:
        added = LOOKUPS[signature.lookup](fields) if signature.lookup else {}
        if added is not None:
            return {**fields, **added}
    return None


def _context_fields(signature: Signature, text: str, position: int) -> dict[str, str] | None:
    """Return what `context` captures, or None if one of its patterns is missing or one of `unless` is there."""
    around = text[max(position - CONTEXT_REACH, 0) : position + CONTEXT_REACH]
    fields: dict[str, str] = {}
    for pattern in signature.context:
        found = _compiled(pattern).search(around)
        if not found:
            return None
        fields.update(found.groupdict(""))
    if any(_compiled(pattern).search(around) for pattern in signature.unless):
        return None
    return fields


def _nearest_first(pattern: str, text: str, position: int) -> list[re.Match[str]]:
    """List the pattern's matches within reach of `position`, by their distance from it."""
    start = max(position - PATTERN_REACH, 0)
    window = text[start : position + PATTERN_REACH]
    anchor_at = position - start
    matches = _compiled(pattern).finditer(window)
    return sorted(matches, key=lambda found: max(found.start() - anchor_at, anchor_at - found.end(), 0))


def is_plain_word(value: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(value))


def as_finding(match: Match) -> Finding:
    signature = match.signature
    fields = match.fields
    cause = signature.cause
    for number, candidate in enumerate(signature.candidates, 1):
        cause += f" ({number}) {candidate.cause} To tell: {candidate.tell}"
    cure = " ".join(part for part in (signature.cure, signature.wrong_cure) if part)
    return Finding(
        signature.severity,
        signature.title.format_map(fields),
        cause.format_map(fields),
        Fix(cure.format_map(fields), _safe_commands(match)),
        (f"log: {match.excerpt}", signature.source),
        tuple(signature.packages),
        id=signature.id,
    )


def _safe_commands(match: Match) -> tuple[str, ...]:
    """Fill in the signature's commands, leaving out those that would take anything but plain words from the log."""
    unsafe = [f"{{{name}}}" for name, value in match.fields.items() if not is_plain_word(value)]
    commands = []
    for command in match.signature.commands:
        if not any(placeholder in command for placeholder in unsafe):
            commands.append(command.format_map(match.fields))
    return tuple(commands)
