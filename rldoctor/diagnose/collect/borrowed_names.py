"""The names that a package's source takes from the libraries under it. The source is parsed, never run."""

import ast
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice

from rldoctor.base.text.python_source import parse_python
from rldoctor.base.text.reading import peek
from rldoctor.model.snapshot import Distribution

_MOST_FILES, _MOST_BYTES = 400, 3_000_000  # a larger package is a framework in its own right
_NOT_FOR_USERS = {"test", "tests", "testing", "docs", "examples", "experimental", "benchmarks", "scripts", "setup"}
_FIRST_STEP = {"reset", "step"}


@dataclass(frozen=True)
class Borrowing:
    name: str  # dotted, or module:name where it is imported from a module
    module: str  # the one that borrows it
    line: int
    function: str  # empty where importing the module reaches the line

    @property
    def at_first_step(self) -> bool:
        return self.function in _FIRST_STEP


@dataclass
class PackageSource:
    borrowings: list[Borrowing] = field(default_factory=list)
    imports: dict[str, set[str]] = field(default_factory=dict)  # what importing each of its modules imports

    def broken_by(self, modules: Collection[str]) -> set[str]:
        """Return its modules that can't be imported if those can't."""
        broken = set(modules)
        while True:
            more = {name for name, imported in self.imports.items() if name not in broken and imported & broken}
            if not more:
                return broken
            broken |= more


def top_level(name: str) -> str:
    return name.replace(":", ".").partition(".")[0]


def read_source(distribution: Distribution, lenders: Collection[str]) -> PackageSource:
    """Read what the distribution takes from `lenders`, which are top-level modules.

    Whatever a condition or a `try` guards is left out: its author knew.
    """
    source = PackageSource()
    files = list(islice(_source_files(distribution), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        return source
    texts = {file: peek(file) for file in files}
    if sum(map(len, texts.values())) > _MOST_BYTES:
        return source
    for file, text in texts.items():
        parts = os.path.relpath(file, distribution.location).removesuffix(".py").split(os.sep)
        try:
            reader = _Reader(parts, lenders)
            reader.visit(parse_python(text))
        except (SyntaxError, ValueError, RecursionError):
            continue
        source.borrowings += reader.borrowings
        source.imports[reader.module] = reader.imported
    return source


def _source_files(distribution: Distribution) -> Iterator[str]:
    for module in set(distribution.modules) - _NOT_FOR_USERS:
        for folder, folders, names in os.walk(os.path.join(distribution.location, module)):
            folders[:] = [name for name in folders if name.isidentifier() and name not in _NOT_FOR_USERS]
            for name in names:
                if name.endswith(".py") and "test" not in name:
                    yield os.path.join(folder, name)


class _Reader(ast.NodeVisitor):
    def __init__(self, parts: list[str], lenders: Collection[str]) -> None:
        self.module = ".".join(parts).removesuffix(".__init__")
        self.borrowings: list[Borrowing] = []
        self.imported = {self.module.rpartition(".")[0]}
        self._package = parts[:-1]
        self._lenders = lenders
        self._function = ""
        self._aliases: dict[str, str] = {}

    def _guarded(self, node: ast.AST) -> None:
        """Skip code that may never run, and forget any alias that it binds anew."""
        for inner in ast.walk(node):
            if isinstance(inner, ast.alias):
                self._aliases.pop(inner.asname or inner.name, None)

    visit_If = visit_IfExp = visit_Try = visit_BoolOp = visit_Lambda = _guarded

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:  # an annotation may never be evaluated
            self.visit(node.value)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        outer_function = self._function
        outer_aliases = self._aliases
        parameters = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}
        self._function = node.name
        self._aliases = {alias: name for alias, name in outer_aliases.items() if alias not in parameters}
        for statement in node.body:
            self.visit(statement)
        self._function = outer_function
        self._aliases = outer_aliases

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._aliases.pop(node.id, None)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            self._import(alias.name, node.lineno)
            if alias.asname:
                self._aliases[alias.asname] = alias.name
            else:
                self._aliases[top] = top

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        parts = []
        if node.level:  # a relative import
            parts = self._package[: len(self._package) - node.level + 1]
        if node.module:
            parts.append(node.module)
        origin = ".".join(parts)
        self._import(origin, node.lineno)
        for alias in node.names:
            if alias.name == "*":
                continue
            self._import(f"{origin}:{alias.name}", node.lineno)
            self._aliases[alias.asname or alias.name] = f"{origin}.{alias.name}"

    def visit_Attribute(self, node: ast.Attribute) -> None:
        path = []
        inner = node if isinstance(node.ctx, ast.Load) else node.value
        while isinstance(inner, ast.Attribute):
            path.append(inner.attr)
            inner = inner.value
        if isinstance(inner, ast.Name) and inner.id in self._aliases:
            self._borrow(".".join([self._aliases[inner.id], *reversed(path)]), node.lineno)
        else:
            self.visit(inner)

    def _import(self, name: str, line: int) -> None:
        if not self._function:
            self.imported.add(name.replace(":", "."))
        self._borrow(name, line)

    def _borrow(self, name: str, line: int) -> None:
        if top_level(name) in self._lenders and name != top_level(name):
            self.borrowings.append(Borrowing(name, self.module, line, self._function))
