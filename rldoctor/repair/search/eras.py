"""The days on which a failing program may have worked: those of the code that it runs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Distribution, Snapshot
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
        if not found or not is_movable(found):
            return None
        return self.releases.day_of(found.name, found.version)

    def eras_before(self, name: str) -> list[Era]:
        """List the times of the code that uses a package, where that code is older than it, nearest caller first."""
        own_day = self.day_of(name)
        below = self.packages.closure(name)
        eras = []
        for user in libraries_in_use(self.blame, self.packages):
            if user in below:
                continue
            day = self.day_of(user)
            if day:
                eras.append(Era(day, user))
        eras += self.anchor_eras()
        if not own_day:
            return []
        return [era for era in dict.fromkeys(eras) if era.day < own_day and era.anchor not in below]

    def anchor_eras(self) -> list[Era]:
        """List the times of the libraries that the user chose and the program uses, oldest first.

        The project's time comes last.
        """
        eras = []
        for library in self._chosen_libraries():
            if not is_movable(library):
                continue
            day = self.releases.day_of(library.name, library.version)
            if day:
                eras.append(Era(day, library.name))
        eras = sorted(eras, key=lambda era: era.day)[:MOST_ERAS]
        project = self.original.project
        if project and project.date:
            eras.append(Era(date.fromisoformat(project.date), None))
        return eras

    def _chosen_libraries(self) -> list[Distribution]:
        """List the user's packages that the program uses, apart from installers and what the others brought."""
        users_packages = Packages.of(self.original)
        used = libraries_in_use(self.blame, users_packages)
        used += [name for name in sorted(self.imported) if name in users_packages.by_name]
        not_chosen = set(_INSTALLERS)
        for name in used:
            not_chosen |= users_packages.closure(name) - {name}
        return [users_packages.by_name[name] for name in dict.fromkeys(used) if name not in not_chosen]
