"""The days on which a failing program may have worked: those of the code that it runs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.failures.blame import Blame
from rldoctor.repair.search.moves import is_movable
from rldoctor.repair.search.releases import Releases
from rldoctor.repair.search.suspects import libraries_in_use

MOST_ERAS = 2
_INSTALLERS = {"pip", "setuptools", "wheel"}


@dataclass(frozen=True)
class Era:
    day: date
    anchor: str | None  # the package that was released then; None for the day of the user's project

    def __str__(self) -> str:
        return f"{self.anchor or 'the project'}'s time ({self.day})"


@dataclass(frozen=True)
class Calendar:
    """The eras of one failed trial."""

    blame: Blame
    imported: Collection[str]
    packages: Packages  # those of the trial's environment
    original: Snapshot  # the user's environment
    releases: Releases

    def day_of(self, name: str | None) -> date | None:
        found = self.packages.by_name.get(name or "")
        return self.releases.day_of(found.name, found.version) if found and is_movable(found) else None

    def eras_before(self, name: str) -> list[Era]:
        """The times of the code that uses a package, where that code is older than it. The nearest caller is first."""
        own_day, below = self.day_of(name), self.packages.closure(name)
        users = [each for each in libraries_in_use(self.blame, self.packages) if each not in below]
        eras = [Era(day, user) for user in users if (day := self.day_of(user))] + self.anchor_eras()
        return [era for era in dict.fromkeys(eras) if own_day and era.day < own_day and era.anchor not in below]

    def anchor_eras(self) -> list[Era]:
        """The times of the libraries that the user chose and the program uses, oldest first; then the project's."""
        users = Packages.of(self.original)
        used = [*libraries_in_use(self.blame, users), *(name for name in self.imported if name in users.by_name)]
        brought = {name for each in used for name in users.closure(each) - {each}}
        chosen = [users.by_name[name] for name in dict.fromkeys(used) if name not in brought | _INSTALLERS]
        days = ((self.releases.day_of(each.name, each.version), each.name) for each in chosen if is_movable(each))
        eras = sorted((Era(day, name) for day, name in days if day), key=lambda era: era.day)[:MOST_ERAS]
        project = self.original.project
        return [*eras, Era(date.fromisoformat(project.date), None)] if project and project.date else eras
