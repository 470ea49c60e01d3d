"""A project whose needs are in environment.yml. conda has no command to change that file, so we edit it."""

import re
from dataclasses import dataclass

import yaml

from rldoctor.installers.interface import InstallerError
from rldoctor.installers.projects.base import Declaration, Edit, conda_specifier
from rldoctor.installers.projects.documents import Document, Span
from rldoctor.installers.projects.requirements import Mention, Reading, RequirementsFile

_SPEC = re.compile(r"(?:\S+::)?([\w.-]+)(.*)")  # any channel, then a name, then its version
_ITEM_START = re.compile(r"\s*-\s+['\"]?")


@dataclass(frozen=True)
class Lists:
    """Where the entries of an environment file stand, without their quotes."""

    conda: list[Span]
    pip: list[Span]


@dataclass(frozen=True)
class CondaFile(RequirementsFile):
    name: str = "environment.yml"
    knows_conda = True

    def _read(self) -> Reading:
        document = Document(self.folder / self.name)
        reading = Reading({document.path.resolve(): document})
        lists = _lists(document)
        for entry in lists.conda:
            spec = _SPEC.match(document.text, *entry)
            if not spec:
                continue
            declaration = Declaration(spec[1].lower(), conda_specifier(spec[2]), conda=True)
            reading.mentions.append(Mention(declaration, document, Span(*spec.span(2))))
        for entry in lists.pip:
            reading.add_line(document, entry)
        return reading

    def _change(self, mention: Mention, edit: Edit) -> None:
        document = mention.document
        if edit.choice.removed and document.path.name == self.name:
            _lead(document, mention.terms)  # its line is deleted, so it must have that line to itself
        if edit.conda and not edit.choice.removed:
            document.replace(mention.terms, _for_conda(edit))
        else:
            super()._change(mention, edit)

    def _add(self, document: Document, options: list[str], edits: list[Edit]) -> None:
        lists = _lists(document)
        for_conda = [f"{edit.choice.conda_name}{_for_conda(edit)}" for edit in edits if edit.conda]
        for_pip = [*options, *(edit.requirement for edit in edits if not edit.conda)]
        if for_pip and lists.pip:
            lead = _lead(document, lists.pip[-1])
            document.add_lines([lead + text for text in for_pip], after=lists.pip[-1].end)
        elif for_pip:
            if not any(need.name == "pip" for need in self.declarations()):
                for_conda.append("pip")
            for_conda.append("pip:")
        if for_conda:
            lead = _lead(document, lists.conda[-1])
            lines = [lead + text for text in for_conda]
            if not lists.pip:  # pip's entries go under the `pip:` that was just added
                indent = " " * len(lead)
                lines += [f"{indent}  - {text}" for text in for_pip]
            document.add_lines(lines, after=lists.conda[-1].end)


def _for_conda(edit: Edit) -> str:
    return re.sub("^=+", "=", edit.specifier)


def _lists(document: Document) -> Lists:
    try:
        # YAML would refuse the marks that stand for bytes of another encoding.
        root = yaml.compose(re.sub("[\udc80-\udcff\x1a]", " ", document.text), Loader=yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InstallerError(f"{document.path.name} is not valid YAML") from error
    entries = _entries(root, "dependencies")
    pip_entries = []
    for entry in entries:
        pip_entries += _entries(entry, "pip")
    lists = Lists(_spans(entries), _spans(pip_entries))
    if not lists.conda:
        raise InstallerError(f"{document.path.name} lists no dependencies")
    return lists


def _entries(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    """Give the items of the list that a mapping holds under this key, if there is one."""
    if not isinstance(node, yaml.MappingNode):
        return []
    for name, value in node.value:
        if name.value == key and isinstance(value, yaml.SequenceNode):
            return list(value.value)
    return []


def _spans(nodes: list[yaml.Node]) -> list[Span]:
    spans = []
    for node in nodes:
        if isinstance(node, yaml.ScalarNode) and node.value:
            quote_width = 1 if node.style else 0
            spans.append(Span(node.start_mark.index + quote_width, node.end_mark.index - quote_width))
    return spans


def _lead(document: Document, entry: Span) -> str:
    """Give the indentation and dash of an entry's line."""
    found = _ITEM_START.match(document.text, *document.line_at(entry.start))
    if not found or "[" in document.text[found.end() : entry.start]:
        raise InstallerError(f"{document.path.name} has its list in brackets; put each entry on a line of its own")
    return found[0].rstrip("'\"")
