"""What the source says about a line at which a program is found: which loops hold it, and whether they do anything."""

import ast
from functools import lru_cache

from rldoctor.base.text.python_source import parse_python
from rldoctor.base.text.reading import peek

_IDLE_CALLS = ("sleep", "sched_yield")


@lru_cache(maxsize=64)
def _loops_in(source: str) -> list[ast.While | ast.For]:
    try:
        tree = parse_python(source)
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.While | ast.For)]


def _holds(loop: ast.While | ast.For, line: int) -> bool:
    return loop.lineno <= line <= (loop.end_lineno or loop.lineno)


def share_a_loop(file: str, one_line: int, other_line: int) -> bool:
    return any(_holds(loop, one_line) and _holds(loop, other_line) for loop in _loops_in(peek(file)))


def is_in_a_wait_loop(file: str, line: int) -> bool:
    """Such a loop, like `while not ready: pass`, fills a core and gets nothing done."""
    for loop in _loops_in(peek(file)):
        if isinstance(loop, ast.While) and _holds(loop, line) and all(map(_does_nothing, loop.body)):
            return True
    return False


def _does_nothing(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Pass | ast.Continue):
        return True
    if not isinstance(statement, ast.Expr):
        return False
    if isinstance(statement.value, ast.Call):
        return ast.unparse(statement.value.func).rpartition(".")[2] in _IDLE_CALLS
    return isinstance(statement.value, ast.Constant)
