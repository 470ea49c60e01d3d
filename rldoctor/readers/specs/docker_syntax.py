"""A Dockerfile as instructions. Each keeps its line breaks, so that a word's own line can be told."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

_HEAD = re.compile(r"\s*(\w+)((?:(?:\s|\\\n)+--\S+)*)")
_HEREDOC = re.compile(r"""(?<!<)<<-?['"]?([A-Za-z_]\w*)['"]?""")


@dataclass(frozen=True)
class Instruction:
    name: str  # in capitals
    flags: list[str]
    text: str
    line: int  # on which `text` starts

    @property
    def exec_form(self) -> list[str] | None:
        """The words, if they are written as a JSON list of strings. Docker gives anything else to the shell."""
        try:
            words = json.loads(self.text.replace("\\\n", ""))
        except (ValueError, RecursionError):
            return None
        return words if isinstance(words, list) and all(isinstance(word, str) for word in words) else None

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
    escape, lines = directive[1] if directive else "\\", enumerate(text.split("\n"), 1)
    for number, line in lines:
        if _is_skipped(line):
            continue
        parts = [line.rstrip()]
        while parts[-1].endswith(escape):
            parts[-1] = parts[-1][:-1] + "\\"
            following = next(lines, (0, "true"))[1]
            parts.append(f" {escape}" if _is_skipped(following) else following.rstrip())
        whole = "\n".join(parts)
        if not (head := _HEAD.match(whole)):
            continue
        name, body, start = head[1].upper(), whole[head.end() :], number + head[0].count("\n")
        if name in ("RUN", "COPY", "ADD") and (heredoc := _HEREDOC.search(body)):
            document = []
            for _, following in lines:
                if following.strip() == heredoc[1]:
                    break
                document.append(following)
            is_script = heredoc[0] == body.replace("\\\n", "").strip()
            opening = "\n" * body.count("\n") if is_script else body
            body = "\n".join([opening, *document, "" if is_script else heredoc[1], ""])
        yield Instruction(name, [flag for flag in head[2].split() if flag != "\\"], body, start)


def _is_skipped(line: str) -> bool:
    """Docker passes over comments and empty lines, even inside a continued instruction."""
    return line.lstrip()[:1] in ("", "#")
