"""Parsing other people's Python."""

import ast
import warnings


def parse_python(source: str) -> ast.Module:
    """Parse without the warnings, such as of an invalid escape, that Python would print among our own output."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)
