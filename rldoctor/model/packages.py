"""Installed distributions as a graph: who needs whom, with stand-ins and extras taken into account."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from packaging.requirements import Requirement

from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import Library, table
from rldoctor.model.requirements import applies, covers, normalised, parsed
from rldoctor.model.snapshot import Distribution, Snapshot

_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")


def _extras_of(line: str) -> list[str]:
    """Return the extras that a requirement is listed under. The empty one stands for a plain install."""
    return [normalised(name) for name in _EXTRA.findall(line)] or [""]


class Packages:
    def __init__(self, distributions: Iterable[Distribution], markers: Mapping[str, str]) -> None:
        self.markers = markers
        self.by_name: dict[str, Distribution] = {}
        for distribution in distributions:
            self.by_name.setdefault(distribution.name, distribution)
        self._by_family: dict[str, list[Distribution]] = defaultdict(list)
        for distribution in self.by_name.values():
            self._by_family[family(distribution.name)].append(distribution)

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Packages":
        return cls(snapshot.distributions, snapshot.interpreter.markers)

    def find(self, name: str) -> Distribution | None:
        """Return the distribution of that name, or else one that stands in for it."""
        name = normalised(name)
        if name in self.by_name:
            return self.by_name[name]
        stand_ins = self._by_family.get(family(name))
        return stand_ins[0] if stand_ins else None

    def declared(self, distribution: Distribution, extra: str = "") -> list[Requirement]:
        """Return what the distribution requires here, or what one of its extras adds."""
        requirements = []
        for line in distribution.requires:
            if normalised(extra) not in _extras_of(line):
                continue
            requirement = parsed(line)
            if requirement and applies(requirement, self.markers, extra):
                requirements.append(requirement)
        return requirements

    @cached_property
    def needs(self) -> dict[str, list[Requirement]]:
        """Map each distribution to its requirements, with those under the extras that another one asks for."""
        needs = {name: self.declared(distribution) for name, distribution in self.by_name.items()}
        pending: list[Requirement] = []
        for requirements in needs.values():
            pending += [requirement for requirement in requirements if requirement.extras]
        seen = set()
        while pending:
            requirement = pending.pop()
            provider = self.find(requirement.name)
            for extra in sorted(requirement.extras):
                if provider and (provider.name, extra) not in seen:
                    seen.add((provider.name, extra))
                    added = self.declared(provider, extra)
                    needs[provider.name] += added
                    pending += added
        return needs

    @cached_property
    def _dependents(self) -> dict[str, list[str]]:
        dependents = defaultdict(list)
        for name, requirements in self.needs.items():
            needed_names = {normalised(requirement.name) for requirement in requirements}
            for needed in needed_names - {name}:
                dependents[needed].append(name)
        return dependents

    def dependents(self, name: str) -> list[str]:
        """Return the distributions that ask for exactly this name."""
        return self._dependents.get(name, [])

    def closure(self, name: str) -> set[str]:
        """Return the distribution and all the installed ones that it needs, however indirectly."""
        found = {name}
        pending = [name]
        while pending:
            for requirement in self.needs.get(pending.pop(), []):
                provider = self.find(requirement.name)
                if provider and provider.name not in found:
                    pending.append(provider.name)
            found.update(pending)
        return found

    def library(self, distribution: Distribution) -> Library | None:
        """Return the distribution's row in the table of known libraries."""
        for row in table(Library):
            if row.distribution == family(distribution.name) and covers(row.versions, distribution.version):
                return row
        return None

    @cached_property
    def trainers(self) -> dict[str, list[str]]:
        """Map each framework that the installed RL libraries train with to the libraries that use it."""
        trainers = defaultdict(list)
        for distribution in self.by_name.values():
            if row := self.library(distribution):
                for framework in row.trains_with:
                    trainers[framework].append(distribution.name)
        return dict(trainers)
