"""A project whose needs are in a requirements file. pip has no command to change one, so we edit it."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from rldoctor.base.text.writing import write_bytes
from rldoctor.installers.interface import InstallerError, Say
from rldoctor.installers.projects.base import Declaration, Edit, ProjectManager, declaration_of
from rldoctor.installers.projects.documents import Document, Span

_REQUIREMENT = re.compile(
    r"\s*[A-Za-z0-9][\w.-]*(?P<terms>(?:\s*\[[^\]]*\])?"
    r"(?:(?:\s|\\\r?\n)*\(?[<>=!~]=*\s*[\w.*+!-]+\s*?,?\)?)*)(?P<rest>.*)"
)
_COMMENT_OR_OPTION = re.compile(r"\s#|\s--|\\$")
_INCLUDE = re.compile(r"\s*(-[cr]|--constraint|--requirement)[=\s]*(?:file:)?(\S+)")
_TORCH_INDEX = re.compile(r"\s*-.*/(cpu|cu\d{2,3}|rocm[\d.]+|xpu)(?=/?(?:\s|$|torch))")


@dataclass(frozen=True)
class Mention:
    """A declaration, and where its extras and versions stand."""

    declaration: Declaration
    document: Document
    terms: Span


@dataclass
class Reading:
    """A file and all that it includes."""

    documents: dict[Path, Document] = field(default_factory=dict)
    mentions: list[Mention] = field(default_factory=list)
    torch_indexes: list[tuple[Document, Span]] = field(default_factory=list)  # the span is the variant, such as cpu

    def add_file(self, path: Path, *, constraint: bool = False) -> None:
        if path.resolve() not in self.documents:
            document = self.documents[path.resolve()] = Document(path)
            start = None
            for line in document.lines():
                start = line.start if start is None else start
                if not document.text[line.start : line.end].rstrip().endswith("\\"):  # or it goes on below
                    self.add_line(document, Span(start, line.end), constraint=constraint)
                    start = None

    def add_line(self, document: Document, line: Span, *, constraint: bool = False) -> None:
        if include := _INCLUDE.match(document.text, *line):
            if (path := document.path.parent / include[2].replace("\\", "/")).is_file():
                self.add_file(path, constraint=constraint or include[1] in ("-c", "--constraint"))
        elif index := _TORCH_INDEX.match(document.text, *line):
            self.torch_indexes.append((document, Span(*index.span(1))))
        elif found := _REQUIREMENT.match(document.text, *line):
            for declaration in declaration_of(_COMMENT_OR_OPTION.split(re.sub(r"\\\r?\n", " ", found[0]))[0].strip()):
                terms = Span(*found.span("terms"))
                self.mentions.append(Mention(replace(declaration, constraint=constraint), document, terms))


@dataclass(frozen=True)
class RequirementsFile(ProjectManager):
    name: str = "requirements.txt"

    def files(self) -> list[Path]:
        return [document.path for document in self._read().documents.values()]

    def declarations(self) -> list[Declaration]:
        return list(dict.fromkeys(mention.declaration for mention in self._read().mentions))

    def commands(self) -> list[list[str]]:
        return []

    def run(self, say: Say) -> None:
        for path, data in self.rehearse().items():
            if data != path.read_bytes():
                write_bytes(path, data)

    def rehearse(self) -> dict[Path, bytes]:
        reading, edits = self._read(), self.edits()
        if edits and any("--hash=" in document.text for document in reading.documents.values()):
            raise InstallerError(f"{self.name} has hashes, so the tool that compiled it must write it again")
        for edit in edits:
            for mention in (each for each in reading.mentions if each.declaration == edit.old):
                self._change(mention, edit)
        indexes = list(dict.fromkeys(edit.choice.index for edit in edits if edit.choice.index))
        for document, variant in reading.torch_indexes if indexes else []:
            document.replace(variant, indexes[0].rpartition("/")[2])
        options = [] if reading.torch_indexes else [f"--extra-index-url {index}" for index in indexes]
        self._add(next(iter(reading.documents.values())), options, [edit for edit in edits if not edit.old])
        return {document.path: document.encoded() for document in reading.documents.values()}

    def _read(self) -> Reading:
        reading, path = Reading(), self.folder / self.name
        reading.add_file(path)
        if path.with_suffix(".in").is_file():  # the next compilation would undo an edit of its output alone
            reading.add_file(path.with_suffix(".in"))
        return reading

    def _change(self, mention: Mention, edit: Edit) -> None:
        if edit.choice.removed:
            mention.document.remove_line(mention.terms.start)
        else:
            extras = "" if mention.declaration.constraint else edit.extras
            mention.document.replace(mention.terms, extras + edit.specifier)

    def _add(self, document: Document, options: list[str], edits: list[Edit]) -> None:
        document.add_lines([*options, *(edit.requirement for edit in edits)])
