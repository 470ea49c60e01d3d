"""What a program's source says about one of its lines. A file that cannot be parsed says nothing."""

import ast
from functools import lru_cache

from rldoctor.base.text.reading import peek

_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)


def lines_around(file: str, line: int, other_line: int) -> range:
    """Give the lines of the outermost statement that holds one line and not the other."""
    for statement in _holding(file, line):
        if not isinstance(statement, ast.ClassDef) and other_line not in _lines(statement):
            return _lines(statement)
    return range(line, line + 1)


def names_set(file: str, line: int) -> set[str]:
    """Give the names that the statement on this line assigns to."""
    holding = _holding(file, line)
    return _names(holding[-1], ast.Store) if holding else set()


def names_passed(file: str, line: int) -> set[str]:
    """Give the names that appear in the arguments of this line's calls."""
    holding = _holding(file, line)
    if not holding:
        return set()
    names = set()
    for node in ast.walk(holding[-1]):
        if isinstance(node, ast.Call):
            for argument in [*node.args, *node.keywords]:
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


@lru_cache(maxsize=256)
def _holding(file: str, line: int) -> list[ast.stmt]:
    """Give the statements that hold a line, from the outermost to the innermost."""
    try:
        tree = ast.parse(peek(file))
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and line in _lines(node)]


def _lines(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _names(within: ast.AST, use: type[ast.expr_context]) -> set[str]:
    """Give the names, such as `action` and `self.action`, that are read or that are written."""
    names = set()
    for node in ast.walk(within):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, use):
            names.add(ast.unparse(node))
    return names
