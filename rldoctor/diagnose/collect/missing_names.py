"""Holding the names that RL packages take from their dependencies against the releases that are installed."""

from collections.abc import Iterator, Mapping

from rldoctor.diagnose.collect.borrowed_names import Borrowing, PackageSource, read_source, top_level
from rldoctor.diagnose.collect.probe_targets import ECOSYSTEM, ProbeTarget, framework_of, is_users_pick, uses_ecosystem
from rldoctor.matrices.lookup import family
from rldoctor.model.failure import MissingName
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Distribution
from rldoctor.readers.failures.owners import provider_of

_LENDERS = ("torch", "jax", "tensorflow", "keras", "numpy", "scipy", "gym", "gymnasium", "pettingzoo", "flax", "optax")
_MOST_PACKAGES, _MOST_SECOND_LOOKS, _MOST_KEPT = 12, 3, 20


class NameAudit:
    """It reads the user's own picks. The probes' children then say which of the names are not there."""

    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        lenders = [module for module in _LENDERS if provider_of(module, packages.by_name.values())]
        audited = [each for each in packages.by_name.values() if lenders and self._is_audited(each)]
        self._sources: dict[str, PackageSource] = {
            each.name: read_source(each, set(lenders) - set(each.modules)) for each in audited[:_MOST_PACKAGES]
        }

    def _is_audited(self, distribution: Distribution) -> bool:
        row = self._packages.library(distribution)
        in_the_field = bool(row) or uses_ecosystem(distribution, self._packages)
        is_foundation = family(distribution.name) in ECOSYSTEM or (row is not None and not row.entry)
        return in_the_field and not is_foundation and is_users_pick(distribution, self._packages)

    def names_for(self, framework: str) -> list[str]:
        """The names that the child of that framework's libraries can look up, having imported their lenders."""
        names = sorted({each.name for source in self._sources.values() for each in source.borrowings})
        tops = {top_level(name) for name in names}
        here = {top for top in tops if framework_of(self._lender(top), self._packages) == framework}
        return [name for name in names if top_level(name) in here]

    def missing(self, absent: Mapping[str, str]) -> list[MissingName]:
        found = []
        for user, source in self._sources.items():
            missed = [each for each in source.borrowings if each.name in absent]
            missed.sort(key=lambda each: (bool(each.function), not each.at_first_step))
            for each in missed[:_MOST_KEPT]:
                lender = self._lender(each.name)
                share = self._share_broken(each, source)
                found.append(
                    MissingName(user, each.module, each.line, lender, absent[each.name], share, each.at_first_step)
                )
        return found

    def doubtful_modules(self, absent: Mapping[str, str]) -> list[ProbeTarget]:
        """Top-level modules beside a package's main one that use a missing name. Importing them settles it."""
        return list(dict.fromkeys(self._doubtful(absent)))[:_MOST_SECOND_LOOKS]

    def _doubtful(self, absent: Mapping[str, str]) -> Iterator[ProbeTarget]:
        for user, source in self._sources.items():
            for each in source.borrowings:
                if each.name in absent and "." not in each.module and normalised(each.module) != user:
                    yield ProbeTarget(user, (each.module,))

    def _lender(self, name: str) -> str:
        provider = provider_of(top_level(name), self._packages.by_name.values())
        return provider.name if provider else name

    @staticmethod
    def _share_broken(borrowing: Borrowing, source: PackageSource) -> float:
        return 0.0 if borrowing.function else len(source.broken_by([borrowing.module])) / len(source.imports)
