"""What a program's source says about one of its lines. A file that cannot be parsed says nothing."""

import ast
from functools import lru_cache

from rldoctor.base.text.python_source import parse_python
from rldoctor.base.text.reading import peek

_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)


def lines_around(file: str, line: int, other_line: int) -> range:
    """Give the lines of the outermost statement that holds one line and not the other."""
    for statement in _holding(file, line):
        if not isinstance(statement, ast.ClassDef) and other_line not in _lines(statement):
            return _lines(statement)
    return range(line, line + 1)


def name_set(file: str, line: int) -> str | None:
    """Give the one name that the statement on this line assigns its whole value to."""
    match _holding(file, line):
        case [*_, ast.Assign([ast.Name() | ast.Attribute() as target])]:
            return ast.unparse(target)
    return None


def calls(file: str, line: int) -> set[str]:
    """Give the last part of the name of each function that this line's statement calls."""
    return {ast.unparse(call.func).rpartition(".")[2] for call in _calls(file, line)}


def names_passed(file: str, line: int) -> set[str]:
    """Give the names that appear in the arguments of this line's calls."""
    names = set()
    for call in _calls(file, line):
        for argument in [*call.args, *call.keywords]:
            names |= _names(argument, ast.Load)
    return names


def behind_the_result(file: str, line: int) -> list[range]:
    """Give the lines of each statement that feeds the result of the function which holds this line."""
    functions = [statement for statement in _holding(file, line) if isinstance(statement, ast.FunctionDef)]
    if not functions:
        return []
    nodes = list(ast.walk(functions[-1]))
    feeding: list[ast.stmt] = [node for node in nodes if isinstance(node, ast.Return)]
    assignments = [node for node in nodes if isinstance(node, _ASSIGNMENTS)]
    for statement in feeding:  # the list grows as the names are followed back
        read = _names(statement, ast.Load)
        for assignment in assignments:
            if assignment not in feeding and _names(assignment, ast.Store) & read:
                feeding.append(assignment)
    return [_lines(statement) for statement in feeding]


def _calls(file: str, line: int) -> list[ast.Call]:
    holding = _holding(file, line)
    if not holding:
        return []
    return [node for node in ast.walk(holding[-1]) if isinstance(node, ast.Call)]


@lru_cache(maxsize=256)
def _holding(file: str, line: int) -> list[ast.stmt]:
    """Give the statements that hold a line, from the outermost to the innermost."""
    return [statement for statement in _statements_in(file) if line in _lines(statement)]


@lru_cache(maxsize=64)
def _statements_in(file: str) -> list[ast.stmt]:
    try:
        tree = parse_python(peek(file))
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]  # outer ones come first


def _lines(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _names(within: ast.AST, use: type[ast.expr_context]) -> set[str]:
    """Give the names, such as `action` and `self.action`, that are read or that are written."""
    names = set()
    for node in ast.walk(within):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, use):
            names.add(ast.unparse(node))
    return names
