"""Whether a failure points at the version of Python itself, which no change of packages can alter."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

from rldoctor.matrices.lookup import removed_name
from rldoctor.model.failure import Failure
from rldoctor.readers.failures.absences import find_absence

_NEEDS_A_NEWER_PYTHON = re.compile(
    r"^SyntaxError|'(type|ABCMeta)' object is not subscriptable|operand type\(s\) for \|: '(type|dict|types\.)"
    r"|no attribute 'remove(prefix|suffix)'"
)
_ONLY_PYTHON_2_TAKES = re.compile(
    r"^SyntaxError: (Missing parentheses in call to|leading zeros in decimal|multiple exception types must be)"
    r"|^NameError: name '(xrange|unicode|basestring|raw_input|unichr|execfile)'"
    r"|No module named '(cPickle|cStringIO|urllib2|Queue|ConfigParser|__builtin__|Tkinter)'"
)
_GREW_STRICTER = ("dataclasses", "enum", "random", "typing", "argparse")  # modules that now refuse what they once took


def wanted_python(failure: Failure) -> Literal["newer", "older", "2"] | None:
    if not failure.chain:
        return None
    raised = failure.chain[0]
    if _ONLY_PYTHON_2_TAKES.search(str(raised)):
        return "2"
    from rldoctor.readers.failures.recognition import recognise  # a healthy run need not load the signatures

    for match in recognise(failure):
        if match.signature.python:
            return match.signature.python
    found = find_absence(replace(failure, chain=[raised]))
    absent = found[0].dotted if found and found[0].importable else ""
    removed = removed_name(absent)
    if removed and removed.package == "python":
        return "older"
    if _NEEDS_A_NEWER_PYTHON.search(str(raised)) or absent.partition(".")[0] in sys.stdlib_module_names:
        return "newer"
    if raised.frames:
        innermost = raised.frames[-1]
        if innermost.origin == "python" and Path(innermost.file).stem in _GREW_STRICTER:
            return "older"
    return None
