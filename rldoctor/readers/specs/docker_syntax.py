"""A Dockerfile as instructions. Each keeps its line breaks, so that a word's own line can be told."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

_HEAD = re.compile(r"\s*(\w+)((?:(?:\s|\\\n)+--\S+)*)")  # an instruction's name, and its flags
_HEREDOC = re.compile(r"""(?<!<)<<-?['"]?([A-Za-z_]\w*)['"]?""")


@dataclass(frozen=True)
class Instruction:
    name: str  # in capitals
    flags: list[str]
    text: str
    line: int  # on which `text` starts

    @property
    def exec_form(self) -> list[str] | None:
        """Returns the words, if they are a JSON list of strings. Docker gives anything else to the shell."""
        try:
            words = json.loads(self.text.replace("\\\n", ""))
        except (ValueError, RecursionError):
            return None
        if isinstance(words, list) and all(isinstance(word, str) for word in words):
            return words
        return None

    @property
    def words(self) -> list[str]:
        joined = self.text.replace("\\\n", "")[:100_000]
        try:
            return self.exec_form or shlex.split(joined)
        except ValueError:
            return joined.split()

    def flag(self, name: str) -> list[str]:
        return [flag.partition("=")[2] for flag in self.flags if flag.startswith(f"--{name}=")]


def instructions(text: str) -> Iterator[Instruction]:
    directive = re.match(r"(?:#[ \t]*syntax.*\n)?#[ \t]*escape[ \t]*=[ \t]*(\S)", text, re.IGNORECASE)
    escape = directive[1] if directive else "\\"
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if _is_skipped(line):
            continue
        whole = _with_continuations(line, lines, escape)
        head = _HEAD.match(whole)
        if not head:
            continue
        name = head[1].upper()
        flags = [flag for flag in head[2].split() if flag != "\\"]
        body = whole[head.end() :]
        if name in ("RUN", "COPY", "ADD"):
            body = _with_heredoc(body, lines)
        yield Instruction(name, flags, body, number + head[0].count("\n"))


def _with_continuations(first: str, lines: Iterator[tuple[int, str]], escape: str) -> str:
    """Joins a line to those that continue it, which it takes from `lines`. Each escape becomes a backslash."""
    parts = [first.rstrip()]
    while parts[-1].endswith(escape):
        parts[-1] = parts[-1][:-1] + "\\"
        _, following = next(lines, (0, "true"))
        if _is_skipped(following):
            parts.append(f" {escape}")
        else:
            parts.append(following.rstrip())
    return "\n".join(parts)


def _with_heredoc(body: str, lines: Iterator[tuple[int, str]]) -> str:
    """Adds the here-document that an instruction opens, if it opens one, which it takes from `lines`."""
    heredoc = _HEREDOC.search(body)
    if not heredoc:
        return body
    delimiter = heredoc[1]
    document = []
    for _, line in lines:
        if line.strip() == delimiter:
            break
        document.append(line)
    is_script = heredoc[0] == body.replace("\\\n", "").strip()  # as in a bare RUN <<EOF
    if is_script:
        padding = "\n" * body.count("\n")
        return "\n".join([padding, *document, "", ""])
    return "\n".join([body, *document, delimiter, ""])


def _is_skipped(line: str) -> bool:
    """Tells whether it is a comment or empty. Docker passes over those, even inside a continued instruction."""
    return line.lstrip()[:1] in ("", "#")
