"""The simple commands of a shell script, with their words as the shell would pass them. Nothing is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")  # ${NAME}, ${NAME:-default} or $NAME
_MOST_VALUE_CHARACTERS = 10_000  # variables that double each other would fill the memory
_MOST_LOOP_VALUES = 50
_SHELLS = ("bash", "sh", "zsh", "dash")


@dataclass(frozen=True)
class Word:
    """What could not be expanded, such as a variable that is not set, keeps its `$`."""

    text: str
    line: int


@dataclass(frozen=True)
class ShellCommand:
    words: list[Word]
    is_uncertain: bool = False  # it depends on a condition that can't be worked out
    is_fallback: bool = False  # it stands after ||


def expanded(text: str, variables: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        known = variables.get(match[1] or match[3])
        if match[2] is not None:
            return known or match[2]
        return match[0] if known is None else known

    return _VARIABLE.sub(value, text[:_MOST_VALUE_CHARACTERS])[:_MOST_VALUE_CHARACTERS]


def commands(script: str, variables: dict[str, str], first_line: int = 1) -> Iterator[ShellCommand]:
    """Yields the script's commands in order. Its assignments change `variables` as it goes."""
    tree = _parser().parse(script.encode(errors="replace"))
    return _Script(variables, first_line).commands(tree.root_node)


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def _source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _heredoc_body(redirect: Node) -> Node | None:
    for child in redirect.named_children:
        if child.type == "heredoc_body":
            return child
    return None


class _Script:
    def __init__(self, variables: dict[str, str], first_line: int) -> None:
        self._variables = variables
        self._first_line = first_line
        self._in_loop = False

    def commands(self, node: Node) -> Iterator[ShellCommand]:
        if node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            if words := self._words(parts):
                yield ShellCommand(words)
        elif node.type == "variable_assignment":
            self._assign(node)
        elif node.type == "list":
            yield from self._list(node)
        elif node.type == "redirected_statement":
            yield from self._redirected(node)
        elif node.type == "if_statement":
            yield from self._branches(node)
        elif node.type == "for_statement":
            yield from self._loop(node)
        elif node.type in ("case_statement", "while_statement", "function_definition"):
            yield from self._uncertain(node.named_children)
        elif node.type == "ERROR" and not any(child.type in ("command", "list") for child in node.named_children):
            yield ShellCommand([Word(text, self._line(node)) for text in _source(node).split()], is_uncertain=True)
        else:
            yield from self._each(node.named_children)

    def _assign(self, assignment: Node) -> None:
        name = assignment.child_by_field_name("name")
        value = assignment.child_by_field_name("value")
        text = self._text(value) if value else ""
        self._variables[_source(name or assignment)] = text[:_MOST_VALUE_CHARACTERS]

    def _each(self, nodes: list[Node]) -> Iterator[ShellCommand]:
        for node in nodes:
            yield from self.commands(node)

    def _uncertain(self, nodes: list[Node]) -> Iterator[ShellCommand]:
        for command in self._each(nodes):
            yield replace(command, is_uncertain=True)

    def _list(self, node: Node) -> Iterator[ShellCommand]:
        """Yields the commands of `a && b || c`. A chain nests to the left, so it is unrolled, not recursed into."""
        links = []
        while node.type == "list":
            is_fallback = any(child.type == "||" for child in node.children)
            links.append((is_fallback, node.named_children[-1]))
            node = node.named_children[0]
        yield from self.commands(node)
        for is_fallback, link in reversed(links):
            for command in self.commands(link):
                yield replace(command, is_fallback=True) if is_fallback else command

    def _redirected(self, node: Node) -> Iterator[ShellCommand]:
        """Yields the commands of a statement with redirections, and those of a here-document that a shell is given.

        In `pip install a>=1 b`, the shell writes to the file `=1`, and b is still an argument.
        """
        found = list(self._each(node.children_by_field_name("body")))
        if not found:
            return
        for redirect in node.children_by_field_name("redirect"):
            last = found[-1]
            after_file = redirect.children_by_field_name("destination")[1:]
            last.words.extend(self._words(after_file))
            body = _heredoc_body(redirect)
            if body and last.words[0].text.rpartition("/")[2] in _SHELLS:
                found += commands(_source(body), self._variables, self._line(body))
        yield from found

    def _branches(self, node: Node) -> Iterator[ShellCommand]:
        later = [child for child in node.named_children if child.type in ("elif_clause", "else_clause")]
        for position, branch in enumerate([node, *later]):
            parts = [child for child in branch.named_children if child.type not in ("elif_clause", "else_clause")]
            holds = None
            if branch.type == "else_clause":
                holds = True
            elif parts:
                holds = self._holds(parts[0])
            if holds is None:
                yield from self._uncertain([*parts, *later[position:]])
                return
            if holds:
                yield from self._each(parts)
                return

    def _holds(self, condition: Node) -> bool | None:
        """Tells whether a test on strings whose values are known holds. It returns None for any other condition."""
        if condition.type != "test_command" or len(condition.named_children) != 1:
            return None
        parts = [self._text(part) for part in condition.named_children[0].children]
        if any("$" in part or "*" in part for part in parts):
            return None
        match parts:
            case [left, "=" | "==" | "-eq", right]:
                return left == right
            case [left, "!=" | "-ne", right]:
                return left != right
            case ["-n", string]:
                return bool(string)
            case ["-z", string]:
                return not string
        return None

    def _loop(self, node: Node) -> Iterator[ShellCommand]:
        variable = node.child_by_field_name("variable")
        body = node.children_by_field_name("body")
        values = self._words(node.children_by_field_name("value"))
        if not variable or self._in_loop or not 0 < len(values) <= _MOST_LOOP_VALUES:
            yield from self._uncertain(body)
            return
        self._in_loop = True
        for value in values:
            self._variables[_source(variable)] = value.text
            yield from self._each(body)
        self._in_loop = False

    def _words(self, nodes: list[Node]) -> list[Word]:
        words = []
        for node in nodes:
            text = self._text(node)
            is_split = node.type in ("simple_expansion", "expansion", "command_name") and "$" not in text
            if is_split:
                words += [Word(part, self._line(node)) for part in text.split()]
            elif text:
                words.append(Word(text, self._line(node)))
        return words

    def _text(self, node: Node) -> str:
        source = _source(node)
        if node.type in ("concatenation", "command_name"):
            return "".join(map(self._text, node.children))
        if node.type == "raw_string":
            return source[1:-1]
        if node.type == "string":
            return re.sub(r'\\(["\\$`])', r"\1", expanded(source[1:-1], self._variables))
        if node.type in ("simple_expansion", "expansion"):
            return expanded(source, self._variables)
        if node.type == "command_substitution":
            return f"$({source.strip('`$()')})"
        return re.sub(r"\\(.)", r"\1", source.replace("\\\n", "")).strip()

    def _line(self, node: Node) -> int:
        return self._first_line + node.start_point[0]
