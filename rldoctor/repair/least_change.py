"""The smallest change of versions that meets some requirements and breaks no installed package's.

uv does the resolving. Each installed distribution is held still by a stub wheel with only its metadata, so editable,
local and conda packages take part without an index. When there is no solution, the ones that uv blames are set free.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from rldoctor.hardware.frameworks.jax import plugin_majors
from rldoctor.installers.resolver import EVERY_PACKAGE, Query, Target, resolve
from rldoctor.installers.source_archives import with_old_tools
from rldoctor.installers.stubs import users_constraints, write_stub
from rldoctor.installers.uv import Sources
from rldoctor.installers.uv_errors import ConflictError
from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import StandIn, table
from rldoctor.model.conflicts import known_needs, unstated_needs
from rldoctor.model.evidence import is_own_build
from rldoctor.model.findings import Remedy
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import (
    allows,
    bare,
    is_cuda_part,
    is_valid_name,
    is_version,
    normalised,
    parsed,
)
from rldoctor.model.snapshot import FRAMEWORKS, Distribution, Snapshot

ROOT = "rldoctor-environment"  # the stub that requires all that is installed
_MOST_ROUNDS = 12


class LeastChange:
    def __init__(
        self, snapshot: Snapshot, remedy: Remedy, *, only_add: bool = False, wheels_only: bool = False
    ) -> None:
        self._only_add = only_add
        self._may_build = not wheels_only
        self._python = snapshot.interpreter
        self._remedy = remedy
        usable = [dist for dist in snapshot.distributions if _has_valid_name_and_version(dist)]
        self._before = Packages(usable, self._python.markers)
        kept = [dist for dist in usable if dist.name not in remedy.remove]
        self._installed = Packages(kept, self._python.markers)
        self._wanted: list[Requirement] = []
        for text in remedy.require:
            requirement = parsed(text)
            if requirement:
                self._wanted.append(requirement)
        self._named = {self._name(requirement) for requirement in self._wanted}
        parts: set[str] = set()
        for name in {*self._named, *remedy.remove}:
            parts.update(self._parts_of(name))
        self._pinned_parts = parts - self._named
        self._free = self._named | self._pinned_parts

    def resolve(self) -> dict[str, str | None]:
        """Give the new version of each distribution that changes, or raise UvError.

        None stands for one that is no longer needed.
        """
        with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
            pins = self._search(Path(folder))
            known = self._known_needs(pins)
            if known:
                self._wanted += known
                self._free |= {self._name(need) for need in known if self._may_move(self._name(need))}
                pins = self._search(Path(folder))
        changes: dict[str, str | None] = {}
        for name, pin in pins.items():
            if pin and not self._has(name, pin):
                changes[name] = pin
        for requirement in self._wanted:
            if requirement.url:
                changes[self._name(requirement)] = _version_in(requirement.url)
        for name in self._remedy.remove:
            if name in changes:
                raise ConflictError(f"{name} would have to be installed again")
        unneeded = [name for name in self._pinned_parts if name not in pins and is_cuda_part(name)]
        return changes | dict.fromkeys(unneeded)

    def _known_needs(self, pins: dict[str, str]) -> list[Requirement]:
        """List what the releases just chosen are known to need, beyond their metadata, and would not get."""
        before = {name: dist.version for name, dist in self._installed.by_name.items()}
        changed = {name: pin for name, pin in pins.items() if pin and pin != before.get(name)}
        after = before | changed
        unmet = []
        for _, need, _ in known_needs(changed, self._python.markers):
            name = self._name(need)
            if name in after and not allows(need.specifier, after[name]):
                unmet.append(Requirement(f"{name}{need.specifier}"))
        return unmet

    def _has(self, name: str, version: str) -> bool:
        found = self._installed.by_name.get(name)
        return found is not None and Version(found.version) == Version(version)

    def _search(self, folder: Path) -> dict[str, str]:
        """Resolve, and after each conflict set free the packages that uv blames.

        Wheels are preferred: building from source needs a compiler, and runs the package's own code.
        """
        wheels_only = True
        for _ in range(_MOST_ROUNDS):
            try:
                return self._compile(folder, wheels_only)
            except ConflictError as conflict:
                blamed = set(filter(self._may_move, conflict.packages))
                if blamed:
                    self._free |= blamed
                elif self._may_build and wheels_only and conflict.lacks_a_wheel:
                    wheels_only = False
                else:
                    raise
        return self._compile(folder, wheels_only)

    def _may_move(self, name: str) -> bool:
        """Say whether a held package may be set free. A framework changes only when a remedy names it."""
        found = self._installed.by_name.get(name)
        held = self._only_add or family(name) in (*FRAMEWORKS, "jaxlib", "rldoctor-gpu") or name in self._free
        if found is None or held:
            return False
        return found.from_index and not is_own_build(found) and "+" not in found.version

    def _name(self, requirement: Requirement) -> str:
        found = self._installed.find(requirement.name)
        return found.name if found else normalised(requirement.name)

    def _parts_of(self, name: str) -> set[str]:
        """Give the installed packages that have to move with a distribution: its parts, and theirs in turn."""
        parts = {name}
        pending = [name]
        while pending:
            for part in self._direct_parts_of(pending.pop()):
                if part in self._installed.by_name and part not in parts and family(part) not in FRAMEWORKS:
                    pending.append(part)
            parts.update(pending)
        return parts - {name}

    def _direct_parts_of(self, whole: str) -> list[str]:
        """List what a distribution pins exactly, or takes from NVIDIA. For jax, list its compiled halves too."""
        parts = []
        if whole == "jax":
            parts = [name for name in self._installed.by_name if name.startswith(("jaxlib", "jax-cuda"))]
        for need in self._before.needs.get(whole, []):
            if any(clause.operator == "==" for clause in need.specifier) or is_cuda_part(need.name):
                parts.append(normalised(need.name))
        return parts

    def _compile(self, folder: Path, wheels_only: bool) -> dict[str, str]:
        """Return the resolved version of each package that is free to move, or "" for one that is held."""
        installed = self._installed.by_name
        held = []
        for distribution in installed.values():
            if distribution.name not in self._free:
                held.append(write_stub(folder, distribution.name, distribution.version, self._needs(distribution)))
        for name, version in self._stood_in_for():
            held.append(write_stub(folder, name, version))
        held += users_constraints(self._python.prefix, lambda name: name in self._free or name not in installed)

        # Only direct requirements are resolved to their lowest, so all else hangs from one stub.
        direct = []
        indirect = self._in_step_with_jax()
        for requirement in self._wanted:
            if requirement.url:
                direct.append(str(requirement))
            elif self._must_rise(requirement):
                direct.append(bare(requirement))
            else:
                indirect.append(bare(requirement))
        staying = [name for name in installed if name not in self._pinned_parts or not is_cuda_part(name)]
        query = Query(
            [write_stub(folder, ROOT, "0", [*staying, *indirect]), *direct],
            constraints=held,
            preferences=[f"{name}=={installed[name].version}" for name in self._free if name in installed],
            pick="lowest-direct",
            wheels_only=[EVERY_PACKAGE] if wheels_only else [],
            sources=Sources(torch_variant=self._remedy.torch_variant),
        )
        target = Target(self._python.executable, self._python.prefix)
        lock = with_old_tools(lambda: resolve(query, target), target)
        return lock.versions | dict.fromkeys(lock.addresses, "")

    def _in_step_with_jax(self) -> list[str]:
        """Ask for the extra of jax that is in use, since jax names its plugin only under an extra."""
        if "jax" not in self._named:
            return []
        majors = plugin_majors(self._installed.by_name)
        with_wheels = any(name.startswith("nvidia-cudnn") for name in self._installed.by_name)
        suffix = "" if with_wheels else "-local"
        return [f"jax[cuda{major}{suffix}]" for major in majors]

    def _must_rise(self, requirement: Requirement) -> bool:
        found = self._installed.find(requirement.name)
        floors = [str(clause) for clause in requirement.specifier if clause.operator == ">="]
        if not floors:
            return False
        if found:
            return not allows(",".join(floors), found.version)
        return requirement.name.startswith("nvidia-cudnn")

    def _stood_in_for(self) -> Iterator[tuple[str, str]]:
        """Give the absent members of an installed family, so that a requirement on one does not bring it in."""
        present = set(self._installed.by_name)
        present.update(normalised(requirement.name) for requirement in self._wanted)
        for row in table(StandIn):
            found = self._installed.find(row.distribution)
            if found and row.distribution not in present:
                yield row.distribution, found.version

    def _needs(self, distribution: Distribution) -> Iterator[str]:
        """Give its declared and its known requirements.

        One that is already broken counts only if the remedy is about it.
        """
        for need in [*self._installed.needs[distribution.name], *self._undeclared(distribution)]:
            name = self._name(need)
            if name == distribution.name:
                continue
            found = self._installed.find(need.name)
            if name in self._named or (found and allows(need.specifier, found.version)):
                yield f"{name}{need.specifier}"

    def _undeclared(self, distribution: Distribution) -> Iterator[Requirement]:
        for need in unstated_needs(distribution, self._python.markers):
            if self._installed.find(need.name):
                yield need


def _has_valid_name_and_version(distribution: Distribution) -> bool:
    return is_valid_name(distribution.name) and is_version(distribution.version)


def _version_in(wheel_url: str) -> str:
    """Read the release from a wheel's file name. Its local part describes the build, and is not in its metadata."""
    return parse_wheel_filename(unquote(wheel_url.rpartition("/")[2]))[1].public
