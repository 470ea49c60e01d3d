"""What the user has decided about a set-up, with --with, --without, --python-version and --as-of."""

import os
import re
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system.processes import shell_line
from rldoctor.matrices.lookup import family
from rldoctor.model.findings import Fix, Location, advice
from rldoctor.model.project import Need, Project
from rldoctor.model.pythons import every_python
from rldoctor.model.requirements import is_valid_name, normalised
from rldoctor.readers.project.declarations import needs_of
from rldoctor.readers.specs.sources import source_pin
from rldoctor.workflows.setup.request import Request


@dataclass(frozen=True)
class Steering:
    added: tuple[Need, ...] = ()  # these outrank the project's own, and never give way
    removed: tuple[str, ...] = ()
    python: str | None = None
    day: date | None = None
    command: tuple[str, ...] = ("rldoctor", "setup")  # that asked for all this

    @property
    def names(self) -> set[str]:
        return {need.name for need in self.added}

    def overrules(self, need: Need) -> bool:
        return need.name in self.removed or family(need.name) in map(family, self.names)

    def again(self, summary: str, *flags: str) -> Fix:
        """Advise the same set-up once more, with further flags. A later flag outranks an earlier one."""
        return advice(summary, shell_line([*self.command, *flags]))


def read_steering(request: Request) -> Steering:
    if request.python_version and request.python_version not in every_python():
        raise UsageError(f"--python-version takes one of {', '.join(every_python())}")
    for name in request.without:
        if not is_valid_name(normalised(name)):
            raise UsageError(f"--without takes the name of a package, and {name!r} is none")
    added = {}
    for text in request.with_:
        need = _need(text)
        added[need.name] = need
    removed = tuple(map(normalised, request.without))
    both = added.keys() & removed
    if both:
        raise UsageError(f"--with and --without both name {both.pop()}")
    return Steering(tuple(added.values()), removed, request.python_version, _day(request.as_of), request.as_command())


def _need(text: str) -> Need:
    """Read the value of one --with."""
    line = re.sub(r"^-e\s+", "", text.strip())
    pin = source_pin(line, Location("--with", 0), editable=line != text.strip())
    # A folder is taken from where the user stands, which need not be the project.
    nowhere = Project(os.fspath(Path.cwd()))
    needs = needs_of([pin], nowhere) if pin else []
    if not needs:
        raise UsageError(f"--with takes a requirement such as 'gym==0.21.0', a URL or a folder, and {text!r} is none")
    return replace(needs[0], file="--with", is_firm=True)


def _day(text: str | None) -> date | None:
    if not text:
        return None
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise UsageError(f"--as-of takes a day such as 2021-06-30, and {text!r} is none") from None
