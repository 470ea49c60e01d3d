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
_MOST_PACKAGES = 12
_MOST_SECOND_LOOKS = 3
_MOST_KEPT = 20


class NameAudit:
    """It reads the user's own picks. The probes' children then say which of the names are not there."""

    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self._sources: dict[str, PackageSource] = {}
        lenders = {module for module in _LENDERS if provider_of(module, packages.by_name.values())}
        if not lenders:
            return
        audited = [distribution for distribution in packages.by_name.values() if self._is_audited(distribution)]
        for distribution in audited[:_MOST_PACKAGES]:
            self._sources[distribution.name] = read_source(distribution, lenders - set(distribution.modules))

    def _is_audited(self, distribution: Distribution) -> bool:
        row = self._packages.library(distribution)
        in_the_field = bool(row) or uses_ecosystem(distribution, self._packages)
        is_foundation = family(distribution.name) in ECOSYSTEM or (row is not None and not row.entry)
        return in_the_field and not is_foundation and is_users_pick(distribution, self._packages)

    def names_for(self, framework: str) -> list[str]:
        """Return the names that the child of that framework's libraries can look up, having imported their lenders."""
        names = set()
        for source in self._sources.values():
            for borrowing in source.borrowings:
                names.add(borrowing.name)
        tops = {top_level(name) for name in names}
        here = {top for top in tops if framework_of(self._lender(top), self._packages) == framework}
        return sorted(name for name in names if top_level(name) in here)

    def missing(self, absent: Mapping[str, str]) -> list[MissingName]:
        found = []
        for user, source in self._sources.items():
            missed = [borrowing for borrowing in source.borrowings if borrowing.name in absent]
            # Those that an import reaches come first, then those of the first step.
            missed.sort(key=lambda borrowing: (bool(borrowing.function), not borrowing.at_first_step))
            for borrowing in missed[:_MOST_KEPT]:
                lender = self._lender(borrowing.name)
                share = self._share_broken(borrowing, source)
                name = absent[borrowing.name]
                found.append(
                    MissingName(user, borrowing.module, borrowing.line, lender, name, share, borrowing.at_first_step)
                )
        return found

    def doubtful_modules(self, absent: Mapping[str, str]) -> list[ProbeTarget]:
        """Return top-level modules beside a package's main one that use a missing name. Importing them settles it."""
        return list(dict.fromkeys(self._doubtful(absent)))[:_MOST_SECOND_LOOKS]

    def _doubtful(self, absent: Mapping[str, str]) -> Iterator[ProbeTarget]:
        for user, source in self._sources.items():
            for borrowing in source.borrowings:
                module = borrowing.module
                if borrowing.name in absent and "." not in module and normalised(module) != user:
                    yield ProbeTarget(user, (module,))

    def _lender(self, name: str) -> str:
        provider = provider_of(top_level(name), self._packages.by_name.values())
        return provider.name if provider else name

    @staticmethod
    def _share_broken(borrowing: Borrowing, source: PackageSource) -> float:
        """Return the share of the package's modules that can't be imported without the borrowed name."""
        if borrowing.function:
            return 0.0
        return len(source.broken_by([borrowing.module])) / len(source.imports)
