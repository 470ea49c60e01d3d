"""Which distribution to install for a missing module. A likeness of names is never enough: it takes evidence."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement

from rldoctor.matrices import lookup
from rldoctor.model.failure import Failure
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import bare, normalised
from rldoctor.model.snapshot import Distribution
from rldoctor.readers.failures.blame import Blame

_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")
_NOT_FOR_USERS = re.compile(r"all|dev|doc|test|lint|full|complete|example|benchmark|nomujoco")
_MOST_IN_UNNAMED_EXTRA = 4


@dataclass(frozen=True)
class Provider:
    requirement: str  # such as ray[rllib]==2.7.1, or dm-tree
    evidence: str


def find_providers(blame: Blame, packages: Packages) -> list[Provider]:
    """List the running packages' extras that bring the module, and then the table's word. The best is first."""
    module = blame.absent_module
    if not module:
        return []
    running = [packages.by_name[name] for name in blame.failure.distributions if name in packages.by_name]
    running_parts: set[str] = set()
    for frame in blame.failure.frames:
        running_parts.update(map(normalised, frame.module.split(".")))
    found = []
    for distribution in running:
        provider = _through_extra(module, distribution, running_parts, packages)
        if provider:
            found.append(provider)
    if listed := lookup.distribution_of(module):
        found.append(Provider(listed, f"{listed} provides {module}"))
    return found


def optional_providers(modules: Iterable[str], failure: Failure, packages: Packages) -> list[str]:
    """List the requirements for these modules that the packages on the failure's path have under an extra."""
    optional = []
    for name in failure.distributions:
        if user := packages.by_name.get(name):
            for extra in _extras_of(user):
                optional += packages.declared(user, extra)
    providers: dict[str, str] = {}
    for module in modules:
        for need in optional:
            name = normalised(need.name)
            if "." not in module and not need.url and not packages.find(name) and may_provide(name, module):
                providers.setdefault(name, bare(need))
    return list(providers.values())


def may_provide(distribution: str, module: str) -> bool:
    """Tell whether the module would come from a distribution that some metadata already names."""
    if listed := lookup.distribution_of(module):
        return lookup.family(listed) == lookup.family(distribution)
    wanted = normalised(module.partition(".")[0]).replace("-", "")
    return wanted in distribution.replace("-", "") and len(wanted) > 2


def _through_extra(module: str, user: Distribution, running_parts: set[str], packages: Packages) -> Provider | None:
    """Offer a whole extra if it is named for the failing part of the package or is small, or else its one line."""
    offers: dict[str, Requirement] = {}
    for extra in _extras_of(user):
        for need in packages.declared(user, extra):
            if not need.url and may_provide(normalised(need.name), module):
                offers[extra] = need
    if not offers:
        return None
    extra = min(offers, key=lambda name: (name not in running_parts, len(packages.declared(user, name))))
    small = len(packages.declared(user, extra)) <= _MOST_IN_UNNAMED_EXTRA and not _NOT_FOR_USERS.match(extra)
    evidence = f"{user} lists {normalised(offers[extra].name)} under its extra {extra}"
    if user.from_index and (extra in running_parts or small):
        return Provider(f"{user.name}[{extra}]=={user.version}", evidence)
    return Provider(bare(offers[extra]), evidence)


def _extras_of(distribution: Distribution) -> list[str]:
    """List the extras that its requirements name, each once."""
    extras: list[str] = []
    for line in distribution.requires:
        extras.extend(map(normalised, _EXTRA.findall(line)))
    return list(dict.fromkeys(extras))
