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

PATTERN_REACH, CONTEXT_REACH, GENERIC_REACH = 1500, 4000, 600
_TRIES_PER_PIECE, _MOST_MATCHES = 12, 3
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
    """Most important first, without those that another explains away."""
    scanner, offset, carried = _Scanner(), 0, ""
    for piece in pieces:
        if piece:
            scanner.scan(carried + piece, offset - len(carried))
            offset, carried = offset + len(piece), piece[-CONTEXT_REACH:]
    matches = [match for found in scanner.matches.values() for match in found]
    superseded = {id for match in matches for id in match.signature.supersedes}
    matches = [match for match in matches if match.signature.id not in superseded]
    specific = [match for match in matches if not match.signature.generic and match.signature.severity != "info"]
    matches = [match for match in matches if not any(_outdoes(other, match) for other in specific)]
    return sorted(matches, key=lambda m: (SEVERITIES.index(m.signature.severity), m.signature.generic, m.position))


def _outdoes(specific: Match, match: Match) -> bool:
    as_grave = specific.signature.severity == "error" or match.signature.severity != "error"
    return match.signature.generic and as_grave and abs(match.position - specific.position) <= GENERIC_REACH


def _words(text: str) -> bytes:
    return text.encode(errors="replace").translate(_LETTERS_ONLY)


def _shape(text: str) -> bytes:
    """Its words without their digits, so that lines which differ only in their numbers are the same."""
    return text.encode(errors="replace").translate(_LETTERS_ONLY, b"0123456789")


@cache
def _shape_words(anchor: str) -> frozenset[bytes]:
    return frozenset(_shape(anchor).split())


@cache
def _anchors() -> list[tuple[frozenset[bytes], str, Signature]]:
    return [(frozenset(_words(anchor).split()), anchor, each) for each in signatures() for anchor in each.anchors]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


class _Scanner:
    def __init__(self) -> None:
        self.matches: dict[str, list[Match]] = defaultdict(list)
        self._seen_lines: set[bytes] = set()
        self._tries: Counter[str] = Counter()

    def scan(self, text: str, offset: int) -> None:
        """A training log repeats a few lines endlessly, so only the neighbourhood of a new kind of line is read."""
        if offset + len(text) < _SMALL_LOG:
            self._scan_views(text, offset)
            return
        shapes = _shape(text).split(b"\n")
        if len(self._seen_lines) > _MOST_REMEMBERED_LINES or len(text) > 1000 * len(shapes):
            self._seen_lines.clear()
        new = [shape for shape in dict.fromkeys(shapes) if shape not in self._seen_lines]
        self._seen_lines.update(new)
        words = b" ".join(new).split()
        known, prose = set(words), b" ".join(words)
        for _, anchor, signature in _anchors():
            phrase = b" ".join(_shape(anchor).split()) if _shape_words(anchor) <= known else None
            if phrase is not None and (phrase in prose if phrase else anchor in text) and self._wanted(signature):
                self._scan_views(text, offset)
                return

    def _wanted(self, signature: Signature) -> bool:
        return len(self.matches[signature.id]) < _MOST_MATCHES and self._tries[signature.id] < 50 * _TRIES_PER_PIECE

    def _scan_views(self, text: str, offset: int) -> None:
        """As it is, and with lines rejoined at its greatest width. Which comes first depends on whether it looks
        wrapped.
        """
        rejoined, wrapped = unwrapped(text), _is_wrapped(text)
        before = {id: len(found) for id, found in self.matches.items()}
        views = list(map(plain, filter(None, [rejoined, text] if wrapped else [text, rejoined])))
        for view in views:
            words, lowered = set(_words(view).split()), view.translate(_ASCII_LOWER)
            done = {id for id, found in self.matches.items() if len(found) > before.get(id, 0)}
            for needed, anchor, signature in _anchors():
                # Rejoining lines that were never wrapped must not overturn what the true text has ruled out.
                doubtful = (
                    not wrapped and view is not views[0] and (signature.unless or "(?<!" in str(signature.pattern))
                )
                if needed <= words and signature.id not in done and not doubtful and self._wanted(signature):
                    for position in islice(_occurrences(lowered, anchor), _TRIES_PER_PIECE):
                        self._try(signature, view, position, offset)

    def _try(self, signature: Signature, text: str, position: int, offset: int) -> None:
        self._tries[signature.id] += 1
        fields, found = _fields(signature, text, position), self.matches[signature.id]
        if fields is not None and len(found) < _MOST_MATCHES:
            match = Match(signature, fields, offset + position, text[max(position - 80, 0) : position + 160])
            if all(as_finding(other).title != as_finding(match).title for other in found):
                found.append(match)


def _is_wrapped(text: str) -> bool:
    lengths = [len(line) for line in text.replace("\r", "").split("\n")]
    return lengths.count(max(lengths)) > 1


def _occurrences(text: str, anchor: str) -> Iterator[int]:
    """From both ends inwards, since the error that matters is usually a log's first or its last."""
    low, high, forward = 0, len(text), True
    while (start := text.find(anchor, low, high) if forward else text.rfind(anchor, low, high)) >= 0:
        end = start + len(anchor)
        low, high = (start + 1, high) if forward else (low, end - 1)
        edges = (text[start - 1 : start] + anchor[0], anchor[-1] + text[end : end + 1])
        if not any(len(edge) == 2 and edge.isascii() and edge.isalpha() for edge in edges):
            forward = not forward
            yield start


def _fields(signature: Signature, text: str, position: int) -> Fields | None:
    around = text[max(position - CONTEXT_REACH, 0) : position + CONTEXT_REACH]
    contexts = [_compiled(pattern).search(around) for pattern in signature.context]
    if not all(contexts) or any(_compiled(pattern).search(around) for pattern in signature.unless):
        return None
    shared = {name: value for found in contexts if found for name, value in found.groupdict("").items()}
    if signature.pattern is None:
        captures = [shared]
    else:
        start = max(position - PATTERN_REACH, 0)
        found = _compiled(signature.pattern).finditer(text[start : position + PATTERN_REACH])
        nearest = sorted(found, key=lambda m: max(m.start() + start - position, position - start - m.end(), 0))
        captures = [{**shared, **match.groupdict("")} for match in nearest[:5]]
    for fields in captures:
        added = LOOKUPS[signature.lookup](fields) if signature.lookup else {}
        if added is not None:
            return {**fields, **added}
    return None


def is_plain_word(value: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(value))


def as_finding(match: Match) -> Finding:
    signature, fields = match.signature, match.fields
    causes = [f" ({n}) {each.cause} To tell: {each.tell}" for n, each in enumerate(signature.candidates, 1)]
    cure = " ".join(filter(None, [signature.cure, signature.wrong_cure]))
    unsafe = [f"{{{name}}}" for name, value in fields.items() if not is_plain_word(value)]
    commands = [command for command in signature.commands if not any(field in command for field in unsafe)]
    return Finding(
        signature.severity,
        signature.title.format_map(fields),
        (signature.cause + "".join(causes)).format_map(fields),
        Fix(cure.format_map(fields), tuple(command.format_map(fields) for command in commands)),
        (f"log: {match.excerpt}", signature.source),
        tuple(signature.packages),
        id=signature.id,
    )
