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
    """The extras that a requirement is listed under. The empty one stands for a plain install."""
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
        """The distribution of that name, or else one that stands in for it."""
        name = normalised(name)
        return self.by_name.get(name) or next(iter(self._by_family.get(family(name), [])), None)

    def declared(self, distribution: Distribution, extra: str = "") -> list[Requirement]:
        """What it requires here, or what one of its extras adds."""
        lines = [line for line in distribution.requires if normalised(extra) in _extras_of(line)]
        requirements = filter(None, map(parsed, lines))
        return [each for each in requirements if applies(each, self.markers, extra)]

    @cached_property
    def needs(self) -> dict[str, list[Requirement]]:
        """Each distribution's requirements, with those under the extras that another distribution asks for."""
        needs = {name: self.declared(distribution) for name, distribution in self.by_name.items()}
        pending, seen = [each for requirements in needs.values() for each in requirements if each.extras], set()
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
            for needed in {normalised(each.name) for each in requirements} - {name}:
                dependents[needed].append(name)
        return dependents

    def dependents(self, name: str) -> list[str]:
        """The distributions that ask for exactly this name."""
        return self._dependents.get(name, [])

    def closure(self, name: str) -> set[str]:
        """The distribution and all the installed ones that it needs, however indirectly."""
        found, pending = {name}, [name]
        while pending:
            providers = (self.find(each.name) for each in self.needs.get(pending.pop(), []))
            pending += [each.name for each in providers if each and each.name not in found]
            found.update(pending)
        return found

    def library(self, distribution: Distribution) -> Library | None:
        """Its row in the table of known libraries."""
        rows = (row for row in table(Library) if row.distribution == family(distribution.name))
        return next((row for row in rows if covers(row.versions, distribution.version)), None)

    @cached_property
    def trainers(self) -> dict[str, list[str]]:
        """The frameworks that the installed RL libraries train with, and which libraries use each."""
        trainers = defaultdict(list)
        for distribution in self.by_name.values():
            if row := self.library(distribution):
                for framework in row.trains_with:
                    trainers[framework].append(distribution.name)
        return dict(trainers)
