"""Finding releases that go together, departing as little as possible from what the project asks for.

In order, it tries another Python, a later day, doing without dead pins, and then one requirement at a time.
"""

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import islice

from rldoctor.base.system.debug import debug
from rldoctor.base.text.wording import counted, listed
from rldoctor.installers.pythons import Python, PythonSupply
from rldoctor.installers.resolver import Target, resolve
from rldoctor.installers.source_archives import mend_after
from rldoctor.installers.uv_errors import (
    BuildError,
    ConflictError,
    DiskFullError,
    IndexUnavailableError,
    SourceUnavailableError,
    TimedOutError,
    UvError,
)
from rldoctor.model.findings import advice
from rldoctor.model.project import Need
from rldoctor.model.torch_indexes import torch_index
from rldoctor.workflows.setup.errors import SetupError
from rldoctor.workflows.setup.index import dead_pins, first_wheel_from, newest_alone
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.solution import Requirements, Solution, requirement_line
from rldoctor.workflows.setup.source_builds import prepare_metadata

_MOST_PYTHONS = 3
_MOST_ROUNDS = 25
_MONTHS_LATER = (1, 3, 6, 9, 12, 15, 18, 24, 30, 36, 48)
_LEAST_PINS_OF_A_FROZEN_LIST = 15


@dataclass
class Departures:
    """What was given up, each with its reason."""

    moved: dict[str, str] = field(default_factory=dict)
    followers: set[str] = field(default_factory=set)  # those that moved only to stay in step with another
    left_out: dict[Need, str] = field(default_factory=dict)
    unneeded: list[Need] = field(default_factory=list)  # dead pins that the program does not import
    postponed: dict[str, str] = field(default_factory=dict)  # requirements to build once the rest is installed
    notes: list[str] = field(default_factory=list)


class Negotiator:
    def __init__(self, plan: Plan, supply: PythonSupply | None, say: Callable[[str], None]) -> None:
        """With no supply of Pythons this is a preview: it fetches no Python or repository, and runs no one's code."""
        self._plan = plan
        self._supply = supply
        self._say = say
        self.departures = Departures()
        self._substitutes: dict[Need, Need] = {}
        self._prepared: set[str] = set()
        self._unreachable: set[str] = set()
        self._pytorchs_index_is_down = False

    def negotiate(self, wanted: Requirements, minors: list[str]) -> Solution:
        """Return a solution on one of these Pythons, relaxing the requirements until there is one."""
        for _ in range(_MOST_ROUNDS):
            solution = self.attempt(wanted, minors)
            if solution:
                return solution
            undated = replace(wanted, day=None)
            if wanted.day:
                todays = self.attempt(undated, minors)
                if todays:
                    return self._earliest(wanted, minors, todays)
            python = self._first_python(minors)
            try:
                return self._solve(undated, python)
            except ConflictError as conflict:
                wanted = self._give_way(wanted, conflict, python)
        raise SetupError("The project's requirements cannot be met", f"{_MOST_ROUNDS} of them were relaxed in vain.")

    def attempt(self, wanted: Requirements, minors: list[str]) -> Solution | None:
        """Solve on the first of the best few Pythons on which the requirements can be met as they are."""
        for python in islice(self._pythons(minors), _MOST_PYTHONS):
            try:
                self._check_for_wheels(wanted, python)
                return self._solve(wanted, python)
            except ConflictError as conflict:
                debug(f"no solution on Python {python.minor} as of {wanted.day}: {conflict.reason}")
        return None

    def _check_for_wheels(self, wanted: Requirements, python: Python) -> None:
        """Raise ConflictError at once if a compiled package has no wheel of that day for this Python.

        The resolver would first build every old release of the other packages, in search of a way round.
        """
        query = self._without_what_is_set_aside(wanted).as_query(may_build=False)
        compiled = [need for need in wanted.needs if need.name in query.wheels_only and not need.source]
        if not compiled or not wanted.day:
            return
        alone = replace(query, requirements=list(map(requirement_line, compiled)), with_dependencies=False)
        try:
            resolve(alone, self._by_version(python))
        except ConflictError:
            raise
        except UvError as error:  # the whole resolve meets it too, and knows what to do
            debug(f"the wheels could not be looked up: {error}")

    def _pythons(self, minors: list[str]) -> Iterator[Python]:
        if self._supply:
            return self._supply.each(minors)
        return (Python(minor, "") for minor in minors)

    def _first_python(self, minors: list[str]) -> Python:
        python = next(self._pythons(minors), None)
        if python:
            return python
        cause = f"The project needs Python {' or '.join(minors[:4])}, which is not installed and could not be fetched."
        raise SetupError("No suitable Python was found", cause, advice("install one, or micromamba to fetch it with"))

    def _target(self, python: Python) -> Target:
        if python.executable:
            return Target(python.executable)
        return self._by_version(python)

    def _by_version(self, python: Python) -> Target:
        """Return a target that states Python's version, since a query that may not build runs no interpreter."""
        return Target(version=self._plan.machine.interpreter(python.minor).version)

    def _earliest(self, wanted: Requirements, minors: list[str], todays: Solution) -> Solution:
        """Return the solution of the earliest later day that has one, or else today's.

        The project's own day may have none, since releases get deleted and a wheel may have come later than its source.
        """
        assert wanted.day
        solution = todays
        for months in _MONTHS_LATER:
            day = wanted.day + timedelta(days=30 * months)
            if day >= date.today():
                continue
            later = self.attempt(replace(wanted, day=day), minors)
            if later:
                solution = later
                break
        until = f"as of {solution.requirements.day}" if solution.requirements.day else "as they are today"
        self.departures.notes.append(f"The index has no working set of {wanted.day}, so packages are taken {until}.")
        return solution

    # ---- What can't be fetched or built ----

    def _solve(self, wanted: Requirements, python: Python) -> Solution:
        """Return a solution, or raise ConflictError if there is none. What can't be fetched or built is set aside."""
        while True:
            if wanted.sources.torch_variant and self._pytorchs_index_is_down:
                raise ConflictError("PyTorch's index cannot be reached")
            wanted = self._without_what_is_set_aside(wanted)
            try:
                lock = resolve(wanted.as_query(may_build=bool(self._supply)), self._target(python))
            except ConflictError as conflict:
                if not self._supply or not mend_after(conflict, self._target(python), wanted.sources):
                    raise
                note = f"{conflict.malformed_release} spells a requirement in a way that only pip before 24.1 takes."
                self.departures.notes.append(f"{note} It was built with that spelling corrected.")
            except (TimedOutError, DiskFullError):
                raise
            except IndexUnavailableError as error:
                self._do_without_index(error, wanted)
            except UvError as error:
                self._set_aside(error, wanted, python)
            else:
                return Solution(python, wanted, lock)

    def _without_what_is_set_aside(self, wanted: Requirements) -> Requirements:
        postponed = self.departures.postponed
        needs = []
        for need in wanted.needs:
            while need in self._substitutes:
                need = self._substitutes[need]
            if not self._supply and need.source and not need.source.startswith("file:"):
                postponed[need.name] = requirement_line(need)
            if need not in self.departures.left_out and need.name not in postponed:
                needs.append(need)
        excluded = tuple(dict.fromkeys([*wanted.excluded, *postponed]))
        return replace(wanted, needs=tuple(needs), excluded=excluded, sources=wanted.sources.without(self._unreachable))

    def _do_without_index(self, error: IndexUnavailableError, wanted: Requirements) -> None:
        """Note that an index is down, or raise the error if that index is needed.

        PyTorch's index is only one way to a build, and JAX's archive only our own idea. Any other is needed.
        """
        sources = wanted.sources
        if sources.torch_variant and error.is_about(torch_index(sources.torch_variant)):
            self._pytorchs_index_is_down = True
            return
        if _jax_archive() not in sources.find_links or not error.is_about(_jax_archive()):
            raise error
        self._unreachable.add(_jax_archive())
        self.departures.notes.append(f"JAX's archive at {_jax_archive()} could not be reached.")

    def _set_aside(self, error: UvError, wanted: Requirements, python: Python) -> None:
        """Deal with a package that could not be fetched or built, or raise the error if nothing can be done."""
        source = _need_whose_source_failed(error, wanted)
        if source and isinstance(error, SourceUnavailableError):
            self._do_without_source(source, error)
        elif source:
            self.departures.postponed[source.name] = requirement_line(source)
        elif isinstance(error, BuildError) and error.name not in self.departures.postponed:
            self._after_failed_build(error, wanted, python)
        else:
            raise error

    def _do_without_source(self, need: Need, error: UvError) -> None:
        """Take the index's release of a well-known package, and leave any other out.

        On an index, a name that is not well known may be a stranger's.
        """
        if need.is_well_known:
            self._say(f"{need.name} cannot be fetched from its source, so the index's release is taken")
            self._substitutes[need] = replace(need, source="", specifier="", editable=False)
            self.departures.moved[need.name] = f"that could not be fetched: {error.reason}"
        else:
            self._say(f"{need.name} cannot be fetched, and is left out")
            self.departures.left_out[need] = f"it could not be fetched: {error.reason}"

    def _after_failed_build(self, build: BuildError, wanted: Requirements, python: Python) -> None:
        """Drop the extra that led to this release, or read its metadata with other tools, or postpone its build."""
        need = _need_named(build.name, wanted)
        if need and need.extras and not need.version and self._newest(need, wanted, python) != build.version:
            self._drop_extras(need, f"with it the resolver goes back to {build.requirement}, which does not build")
            return
        is_new = build.requirement not in self._prepared
        self._prepared.add(build.requirement)
        if is_new and self._supply and prepare_metadata(build, python, wanted.sources):
            return
        with_extras = str(Need(build.name, extras=need.extras)) if need else build.name
        self.departures.postponed[build.name] = build.requirement.replace(build.name, with_extras, 1)

    def _newest(self, need: Need, wanted: Requirements, python: Python) -> str | None:
        query = replace(wanted, needs=(need,)).as_query(may_build=False)
        return newest_alone(need.name, query, self._by_version(python))

    def _drop_extras(self, need: Need, why: str) -> None:
        self._substitutes[need] = replace(need, extras=())
        self.departures.notes.append(f"{need.place} asks for {need}. Its extra was left out, since {why}.")

    # ---- What can't be met ----

    def _give_way(self, wanted: Requirements, conflict: ConflictError, python: Python) -> Requirements:
        """Make one concession to the conflict, and return the requirements to try next."""
        wanted = self._without_what_is_set_aside(wanted)
        named = conflict.packages
        if "jaxlib" in named and _jax_archive() not in {*wanted.sources.find_links, *self._unreachable}:
            return with_jaxs_archive(wanted)

        negotiable = [need for need in wanted.needs if need.name not in self._plan.steering.names]
        dead = dead_pins(negotiable, self._by_version(python), wanted.sources)
        if dead:
            return self._without_dead_pins(wanted, dead, python)

        bound = [need for need in wanted.constraints if need.name in named]
        if bound:
            self.departures.notes.append(f"The constraints {listed(map(str, bound))} could not be kept.")
            return replace(wanted, constraints=tuple(need for need in wanted.constraints if need not in bound))

        blamed = [need for need in negotiable if need.name in named]
        if not blamed:
            raise SetupError("The project's requirements cannot be met", conflict.reason)
        for need in blamed:
            if need.extras and self._is_solvable_without_extras(need, wanted, python):
                self._drop_extras(need, f"it cannot be met: {conflict.proof[:300].rstrip('.')}")
                return wanted
        return self._give_up_one(blamed, wanted, conflict, python)

    def _is_solvable_without_extras(self, need: Need, wanted: Requirements, python: Python) -> bool:
        needs = []
        for other in wanted.needs:
            if other == need:
                needs.append(replace(other, extras=()))
            else:
                needs.append(other)
        return self._is_solvable(replace(wanted, needs=tuple(needs), day=None), python)

    def _give_up_one(
        self, blamed: list[Need], wanted: Requirements, conflict: ConflictError, python: Python
    ) -> Requirements:
        """Relax or leave out one need: the first that can't be met even alone, or else the most expendable."""
        broken = []
        for need in blamed:
            alone = Requirements((need,), sources=wanted.sources)
            if not self._is_solvable(alone, python):
                broken.append(need)
        need = broken[0] if broken else max(blamed, key=_expendability)
        self._say(f"{need} cannot be met as it stands")
        if not need.specifier or need.source:
            self.departures.left_out[need] = conflict.reason
            return wanted
        if broken:
            return self._with_nearest(wanted, [need], python)
        self.departures.moved.setdefault(need.name, f"it clashes with the rest: {conflict.proof[:400]}")
        return self._relaxed(wanted, {need.name: ""})

    def _without_dead_pins(self, wanted: Requirements, dead: Collection[Need], python: Python) -> Requirements:
        """Drop the dead pins of a frozen list that the project does not use, and move the others.

        A frozen list names all that its author had installed. What another package needs comes back through it.
        """
        self._say(f"the index has no release for {counted(len(dead), 'pin')}: {listed(map(str, dead))}")
        is_frozen = sum(bool(need.version) for need in wanted.needs) >= _LEAST_PINS_OF_A_FROZEN_LIST
        unneeded = [need for need in dead if is_frozen and not self._plan.uses(need)]
        self.departures.unneeded += unneeded
        wanted = replace(wanted, needs=tuple(need for need in wanted.needs if need not in unneeded))
        still_needed = [need for need in dead if need not in unneeded]
        return self._with_nearest(wanted, still_needed, python)

    def _with_nearest(self, wanted: Requirements, needs: list[Need], python: Python) -> Requirements:
        """Pin each of these needs to the next release that has a wheel, or else leave its version open."""
        specifiers = {}
        for need in needs:
            specifiers[need.name] = ""
            if need.version:
                nearest = first_wheel_from(need.name, need.version, python.minor, wanted.sources)
                if nearest and nearest != need.version:
                    specifiers[need.name] = f"=={nearest}"
            why = f"the index has no such release that installs on Python {python.minor}"
            self.departures.moved.setdefault(need.name, why)
        return self._relaxed(wanted, specifiers)

    def _relaxed(self, wanted: Requirements, specifiers: dict[str, str]) -> Requirements:
        if "jaxlib" in specifiers:
            specifiers["jax"] = specifiers["jaxlib"]
            self.departures.moved.setdefault("jax", "it must be of the same release as jaxlib")
        needs = [replace(need, specifier=specifiers.get(need.name, need.specifier)) for need in wanted.needs]
        return replace(wanted, needs=tuple(needs))

    def _is_solvable(self, wanted: Requirements, python: Python) -> bool:
        try:
            self._solve(wanted, python)
        except ConflictError:
            return False
        return True


def with_jaxs_archive(wanted: Requirements) -> Requirements:
    links = tuple(dict.fromkeys([*wanted.sources.find_links, _jax_archive()]))
    return replace(wanted, sources=replace(wanted.sources, find_links=links))


def _jax_archive() -> str:
    """Return where JAX's installation guide sends people for the older releases of jaxlib, which PyPI has dropped."""
    return os.environ.get("RLDOCTOR_JAX_ARCHIVE") or "https://storage.googleapis.com/jax-releases/jax_releases.html"


def _need_named(name: str, wanted: Requirements) -> Need | None:
    for need in wanted.needs:
        if need.name == name:
            return need
    return None


def _need_whose_source_failed(error: UvError, wanted: Requirements) -> Need | None:
    for need in wanted.needs:
        if need.source and error.is_about(need.source):
            return need
    return None


def _expendability(need: Need) -> tuple[bool, bool, bool]:
    """Rank a requirement among those that clash. The highest gives way.

    The code is likeliest to depend on the exact release of a framework or simulator.
    """
    is_central = need.name.startswith(("torch", "jax", "tensorflow", "gym"))
    return bool(need.specifier), not is_central, need.name in ("numpy", "protobuf") or not need.is_well_known
