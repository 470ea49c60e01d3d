"""What an exception says is not there: a module, a module's name, an object's attribute or a function's parameter."""

import re
from dataclasses import dataclass
from typing import Literal

from rldoctor.model.failure import Failure, Raised

AbsenceKind = Literal["module", "name", "attribute", "parameter"]

_WORDINGS: tuple[tuple[AbsenceKind, str], ...] = (
    ("module", r"No module named '?(?P<name>[\w.]+)"),
    ("name", r"module '(?P<holder>[\w.]+)' has no attribute '(?P<name>\w+)'"),
    ("name", r"cannot import name '?(?P<name>\w+)'?(?: from (?:partially initialized module )?'(?P<holder>[\w.]+)')?"),
    ("name", r"^`?(?P<holder>\w+(?:\.\w+)*)\.(?P<name>\w+)`? (?:was|is|has been) (?:removed|deprecated)"),
    ("attribute", r"'(?P<holder>[\w.]+)' (?:object )?has no attribute '(?P<name>\w+)'"),
    ("parameter", r"(?P<holder>[\w.]+)\(\) got (?:an unexpected keyword|multiple values for) argument '(?P<name>\w+)'"),
    ("parameter", r"(?P<holder>[\w.]+)\(\) (?:missing \d+ required|takes (?:from )?\w+ (?:to \d+ )?positional)"),
)
_USUAL_ALIASES = {"np": "numpy", "jnp": "jax.numpy", "tf": "tensorflow"}
_PRIVATE_SPELLING = re.compile(r"^tensorflow(?:_core)?\._api\.v\d")  # how TensorFlow's public modules call themselves


@dataclass(frozen=True)
class Absence:
    kind: AbsenceKind
    name: str  # empty where a call has the wrong number of arguments
    holder: str = ""  # the module, class or function that should have it

    @property
    def dotted(self) -> str:
        return ".".join(part for part in (self.holder, self.name) if part)

    @property
    def importable(self) -> bool:
        """Whether an import is enough to tell if a release has it."""
        return self.kind == "module" or (self.kind == "name" and bool(self.holder))

    def __str__(self) -> str:
        if self.kind == "parameter":
            return f"{self.holder}({self.name}=...)" if self.name else f"{self.holder}() with these arguments"
        return self.dotted


def find_absence(failure: Failure) -> tuple[Absence, Raised] | None:
    """Return the last absence in the chain, and the exception that tells of it.

    A library often catches one and raises an error of its own. An earlier one may also be an attempt that the code
    expected to fail, so it counts only if what follows is about imports too, or repeats its message.
    """
    for raised in reversed(failure.chain):
        absence = _absence(raised)
        if not absence:
            continue
        last = failure.chain[-1]
        reworded = re.search(r"(?i)import|install|depend|load", str(last)) or raised.message in last.message
        if raised is last or reworded:
            return absence, raised
        return None
    return None


def _absence(raised: Raised) -> Absence | None:
    for kind, wording in _WORDINGS:
        if found := re.search(wording, raised.message):
            parts = found.groupdict("")
            holder = parts.get("holder", "")
            if kind == "name":
                holder = _public_spelling(holder or _imported_from(raised))
            return Absence(kind, parts.get("name", ""), holder)
    return None


def _imported_from(raised: Raised) -> str:
    """Return the module that the failing line imports from. Before Python 3.7, the message does not name it."""
    if not raised.frames:
        return ""
    found = re.match(r"from (\w[\w.]*) import", raised.frames[-1].code)
    return found[1] if found else ""


def _public_spelling(module: str) -> str:
    head, dot, rest = _PRIVATE_SPELLING.sub("tensorflow", module).partition(".")
    return _USUAL_ALIASES.get(head, head) + dot + rest
