"""What one Python file imports and uses, read from its syntax tree."""

import ast
import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.probes.notebook import code_of
from rldoctor.base.text.python_source import parse_python
from rldoctor.base.text.reading import read_text

MOST_BYTES = 1_000_000
_MOST_NOTEBOOK_BYTES = 50_000_000  # their plots are in them
OLD_STEP = "four values from step()"
NEW_STEP = "five values from step()"
_CATCH_A_MISSING_NAME = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}
_ASK_WHAT_IS_THERE = ("TYPE_CHECKING", "hasattr", "version", "platform", "find_spec")


@dataclass(frozen=True)
class ImportStatement:
    module: str
    names: tuple[str, ...]  # what `from module import` takes; each may be a submodule
    level: int  # the number of leading dots
    line: int
    deferred: bool  # it is in a function or a branch


@dataclass
class SourceFile:
    imports: list[ImportStatement] = field(default_factory=list)
    names: dict[str, int] = field(default_factory=dict)  # the first line of each dotted name, such as numpy.float


def read_source(path: Path) -> SourceFile:
    """Reads what a file imports and uses, but not what a handler of the error guards or only a type checker sees."""
    reader = _Reader()
    with contextlib.suppress(UsageError, ValueError, RecursionError, MemoryError):
        if path.suffix == ".ipynb":
            reader.visit(_parse(code_of(read_text(path, _MOST_NOTEBOOK_BYTES))))
        else:
            reader.visit(_parse(read_text(path, MOST_BYTES)))
    return reader.found


def _parse(text: str) -> ast.Module:
    try:
        return parse_python(text)
    except SyntaxError:  # it is for another Python, but its plain import lines can still be read
        lines = [line if _is_import(line) else "" for line in text.split("\n")]
        return parse_python("\n".join(lines))


def _is_import(line: str) -> bool:
    try:
        return line.startswith(("import ", "from ")) and bool(parse_python(line))
    except SyntaxError:
        return False


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Name):
        return node.id
    return "?"


def _forgives(handler: ast.ExceptHandler) -> bool:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    catches = any(kind is None or _dotted(kind) in _CATCH_A_MISSING_NAME for kind in kinds)
    return catches and not isinstance(handler.body[-1], ast.Raise)


class _Reader(ast.NodeVisitor):
    def __init__(self) -> None:
        self.found = SourceFile()
        self._aliases: dict[str, str] = {}
        self._deferred = False

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            if alias.asname:
                self._aliases[alias.asname] = alias.name
            else:
                top = alias.name.partition(".")[0]
                self._aliases[top] = top
            self.found.imports.append(ImportStatement(alias.name, (), 0, node.lineno, self._deferred))
            self.found.names.setdefault(alias.name, node.lineno)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        names = tuple(alias.name for alias in node.names)
        self.found.imports.append(ImportStatement(node.module or "", names, node.level, node.lineno, self._deferred))
        if node.level:
            return
        for alias in node.names:
            full_name = f"{node.module}.{alias.name}"
            self._aliases[alias.asname or alias.name] = full_name
            self.found.names.setdefault(full_name, node.lineno)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        head, _, rest = _dotted(node).partition(".")
        if head in self._aliases:
            self.found.names.setdefault(f"{self._aliases[head]}.{rest}", node.lineno)
        else:
            self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        target = node.targets[0]
        call = node.value
        if isinstance(target, ast.Tuple) and isinstance(call, ast.Call):
            owner, _, method = _dotted(call.func).rpartition(".")
            form = {4: OLD_STEP, 5: NEW_STEP}.get(len(target.elts))
            if form and method == "step" and "env" in owner.lower():
                self.found.names.setdefault(form, node.lineno)
        self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> None:
        if not any(map(_forgives, node.handlers)):
            self.generic_visit(node)

    def visit_With(self, node: ast.With) -> None:
        for item in node.items:
            manager = item.context_expr
            if isinstance(manager, ast.Call) and _dotted(manager.func).endswith("suppress"):
                return
        self.generic_visit(node)

    def visit_If(self, node: ast.If) -> None:
        if not any(word in ast.unparse(node.test) for word in _ASK_WHAT_IS_THERE):
            self._visit_deferred(node)

    def _visit_deferred(self, node: ast.AST) -> None:
        outer = self._deferred
        self._deferred = True
        self.generic_visit(node)
        self._deferred = outer

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Match = _visit_deferred
