"""A project whose needs are in a requirements file. pip has no command to change one, so we edit it."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from rldoctor.base.text.writing import write_bytes
from rldoctor.installers.interface import InstallerError, Say
from rldoctor.installers.projects.base import Declaration, Edit, ProjectManager, declaration_of
from rldoctor.installers.projects.documents import Document, Span

# A name, then its `terms`: any extras and limits on the version, which may go on over several lines.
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
        if path.resolve() in self.documents:
            return
        document = Document(path)
        self.documents[path.resolve()] = document
        start = None
        for line in document.lines():
            if start is None:
                start = line.start
            goes_on_below = document.text[line.start : line.end].rstrip().endswith("\\")
            if not goes_on_below:
                self.add_line(document, Span(start, line.end), constraint=constraint)
                start = None

    def add_line(self, document: Document, line: Span, *, constraint: bool = False) -> None:
        include = _INCLUDE.match(document.text, *line)
        if include:
            path = document.path.parent / include[2].replace("\\", "/")
            if path.is_file():
                self.add_file(path, constraint=constraint or include[1] in ("-c", "--constraint"))
            return
        index = _TORCH_INDEX.match(document.text, *line)
        if index:
            self.torch_indexes.append((document, Span(*index.span(1))))
            return
        found = _REQUIREMENT.match(document.text, *line)
        if found:
            on_one_line = re.sub(r"\\\r?\n", " ", found[0])
            requirement = _COMMENT_OR_OPTION.split(on_one_line)[0].strip()
            terms = Span(*found.span("terms"))
            for declaration in declaration_of(requirement):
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
        reading = self._read()
        edits = self.edits()
        if edits and any("--hash=" in document.text for document in reading.documents.values()):
            raise InstallerError(f"{self.name} has hashes, so the tool that compiled it must write it again")
        for edit in edits:
            for mention in reading.mentions:
                if mention.declaration == edit.old:
                    self._change(mention, edit)
        indexes = list(dict.fromkeys(edit.choice.index for edit in edits if edit.choice.index))
        options = []
        if not reading.torch_indexes:
            options = [f"--extra-index-url {index}" for index in indexes]
        elif indexes:
            for document, variant in reading.torch_indexes:
                document.replace(variant, indexes[0].rpartition("/")[2])
        main_document = next(iter(reading.documents.values()))
        additions = [edit for edit in edits if not edit.old]
        self._add(main_document, options, additions)
        return {document.path: document.encoded() for document in reading.documents.values()}

    def _read(self) -> Reading:
        reading = Reading()
        path = self.folder / self.name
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
