"""A candidate cure as a list of moves, and the complete plan that such a list comes to."""

import contextlib
import re
from dataclasses import dataclass, replace

from packaging.version import Version

from rldoctor.installers.uv_errors import ConflictError, UvError
from rldoctor.matrices.lookup import family
from rldoctor.model.findings import Finding, Remedy, merged
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import is_version, normalised, parsed, public
from rldoctor.model.snapshot import FRAMEWORKS, Distribution, Snapshot
from rldoctor.repair.choice import objection
from rldoctor.repair.least_change import LeastChange
from rldoctor.repair.plan import Plan, plan_of
from rldoctor.repair.search.errors import RefusedError, meaning_of
from rldoctor.repair.search.releases import series


@dataclass(frozen=True)
class Move:
    """One thing to change. What has to follow from it is the resolver's business."""

    remedy: Remedy
    package: str | None = None  # set if it is about one distribution
    version: str | None = None  # set if that is pinned, and can so be moved nearer to the installed release
    restores: tuple[str, ...] = ()  # dotted names that the package has to have
    spares: frozenset[str] = frozenset()  # packages that nothing needed at the time; they go if they are in the way


Moves = tuple[Move, ...]


def pin(package: str, version: str, restores: tuple[str, ...] = ()) -> Move:
    return Move(Remedy(require=(f"{package}=={version}",)), package, version, restores)


def repinned(move: Move, version: str) -> Move:
    return replace(move, remedy=Remedy(require=(f"{move.package}=={version}",)), version=version)


def from_remedy(remedy: Remedy) -> Move:
    """Make a move of a remedy. It is about a package if the remedy is one requirement with no extras."""
    is_one_requirement = remedy.require and remedy == Remedy(require=remedy.require[:1])
    if is_one_requirement:
        requirement = parsed(remedy.require[0])
        if requirement and not requirement.extras:
            return Move(remedy, normalised(requirement.name))
    return Move(remedy)


def combined(earlier: Moves, later: Moves) -> Moves:
    """Join two lists of moves.

    A later move of a package takes the place of an earlier one, and inherits the names that it restored.
    """
    replaced = {move.package for move in later if move.package}
    restored = {move.package: move.restores for move in earlier if move.package}
    moves = [move for move in earlier if move.package not in replaced]
    for move in later:
        inherited = restored.get(move.package or "", ())
        moves.append(replace(move, restores=(*inherited, *move.restores)))
    return tuple(dict.fromkeys(moves))


def in_step_with(distribution: Distribution, packages: Packages) -> list[Distribution]:
    """List the packages that are named after this one and numbered like it, as jaxlib is for jax.

    Metadata often fails to tie them.
    """
    companions = []
    for other in packages.by_name.values():
        is_named_after_it = other is not distribution and other.name.startswith(family(distribution.name))
        if is_named_after_it and is_movable(other) and series(other.version) == series(distribution.version):
            companions.append(other)
    return companions


def is_movable(distribution: Distribution) -> bool:
    return distribution.from_index and is_version(distribution.version)


class Solver:
    """It turns moves into a plan that keeps every promise of a repair, or refuses them."""

    def __init__(self, snapshot: Snapshot, target: Finding) -> None:
        self._snapshot = snapshot
        self._target = target
        self._packages = Packages.of(snapshot)
        self._plans: dict[Remedy, Plan | RefusedError] = {}
        self._torch_index_failed = False

    def solve(self, moves: Moves) -> Plan:
        remedies = [self._with_companions(move, moves) for move in moves]
        remedy = merged(*remedies)
        if remedy not in self._plans:
            spares: frozenset[str] = frozenset()
            for move in moves:
                spares |= move.spares
            try:
                self._plans[remedy] = self._plan(remedy, spares)
            except RefusedError as refusal:
                self._plans[remedy] = refusal
        plan = self._plans[remedy]
        if isinstance(plan, RefusedError):
            raise plan
        return plan

    def _with_companions(self, move: Move, moves: Moves) -> Remedy:
        """Return the move's remedy. If it goes back, its companions go too, unless another move is about them."""
        installed = self._packages.by_name.get(move.package or "")
        if not installed or not move.version or Version(move.version) >= Version(installed.version):
            return move.remedy
        pinned = {other.package for other in moves}
        ceilings = []
        for companion in in_step_with(installed, self._packages):
            if companion.name not in pinned:
                ceilings.append(f"{companion.name}<={move.version}")
        return replace(move.remedy, require=(*move.remedy.require, *ceilings))

    def _plan(self, remedy: Remedy, spares: frozenset[str]) -> Plan:
        versions: dict[str, str | None] = {}
        if remedy.require:
            try:
                remedy, versions = self._resolve_on_same_index(remedy) or self._resolve(remedy, spares)
            except UvError as error:
                raise meaning_of(error) from error
        changing = dict.fromkeys([*remedy.remove, *remedy.reinstall]) | versions
        reason = objection(self._snapshot, changing, chosen=True)  # the command itself judges another major
        if reason:
            raise RefusedError(reason)
        return plan_of(self._snapshot, self._target, remedy, versions)

    def _resolve_on_same_index(self, remedy: Remedy) -> tuple[Remedy, dict[str, str | None]] | None:
        """Replace a torch from one of PyTorch's own indexes from there, or return None if that can't be done."""
        torch = self._packages.by_name.get("torch")
        variant = torch.version.partition("+")[2] if torch else ""
        pins = [text for text in remedy.require if re.fullmatch(r"torch==[\d.]+", text)]
        if variant and pins and not remedy.torch_variant and not self._torch_index_failed:
            require = tuple(f"{text}+{variant}" if text in pins else text for text in remedy.require)
            try:
                return self._resolve(replace(remedy, require=require, torch_variant=variant), frozenset())
            except UvError as error:
                self._torch_index_failed = not isinstance(error, ConflictError)
        return None

    def _resolve(self, remedy: Remedy, spares: frozenset[str]) -> tuple[Remedy, dict[str, str | None]]:
        """Resolve the remedy, widening it as far as needed, and return it with the versions.

        Frameworks are held still at first. Then they may move too, and last the spares that are in the way go.
        """
        with contextlib.suppress(ConflictError):
            return remedy, LeastChange(self._snapshot, remedy).resolve()
        remedy = replace(remedy, require=(*remedy.require, *self._held_packages()))
        while True:
            try:
                return remedy, LeastChange(self._snapshot, remedy).resolve()
            except ConflictError as conflict:
                in_the_way = sorted((spares & conflict.packages) - set(remedy.remove))
                if not in_the_way:
                    raise
                remedy = replace(remedy, remove=(*remedy.remove, *in_the_way))

    def _held_packages(self) -> list[str]:
        """List the packages that the resolver moves only if they are named."""
        held = []
        for distribution in self._packages.by_name.values():
            if not is_movable(distribution):
                continue
            has_local_version = public(distribution.version) != distribution.version
            if family(distribution.name) in FRAMEWORKS or has_local_version:
                held.append(distribution.name)
        return held
