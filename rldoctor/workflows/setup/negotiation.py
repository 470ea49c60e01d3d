"""Finding releases that go together, departing as little as possible from what the project asks for.

In order, it tries another Python, a later day, doing without dead pins, and then one requirement at a time.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import date, timedelta
from itertools import islice

from rldoctor.base.system.debug import debug
from rldoctor.base.text.wording import counted, listed
from rldoctor.installers.pythons import Python, PythonSupply
from rldoctor.installers.uv_errors import (
    ConflictError,
)
from rldoctor.model.findings import advice
from rldoctor.model.project import Need
from rldoctor.workflows.setup.departures import Departures
from rldoctor.workflows.setup.errors import SetupError
from rldoctor.workflows.setup.index import dead_pins, first_wheel_from
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.solution import Requirements, Solution
from rldoctor.workflows.setup.solver import Solver, with_jaxs_archive

_MOST_PYTHONS = 3
_MOST_ROUNDS = 25
_MONTHS_LATER = (1, 3, 6, 9, 12, 15, 18, 24, 30, 36, 48)
_LEAST_PINS_OF_A_FROZEN_LIST = 15


class Negotiator:
    def __init__(self, plan: Plan, supply: PythonSupply | None, say: Callable[[str], None]) -> None:
        """With no supply of Pythons this is a preview: it fetches no Python or repository, and runs no one's code."""
        self._plan = plan
        self._supply = supply
        self._say = say
        self.departures = Departures()
        self._solver = Solver(plan, self.departures, say, may_build=bool(supply))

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
                return self._solver.solve(undated, python)
            except ConflictError as conflict:
                wanted = self._give_way(wanted, conflict, python)
        raise SetupError("The project's requirements cannot be met", f"{_MOST_ROUNDS} of them were relaxed in vain.")

    def attempt(self, wanted: Requirements, minors: list[str]) -> Solution | None:
        """Solve on the first of the best few Pythons on which the requirements can be met as they are."""
        for python in islice(self._pythons(minors), _MOST_PYTHONS):
            try:
                self._solver.check_for_wheels(wanted, python)
                return self._solver.solve(wanted, python)
            except ConflictError as conflict:
                debug(f"no solution on Python {python.minor} as of {wanted.day}: {conflict.reason}")
        return None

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

    def _give_way(self, wanted: Requirements, conflict: ConflictError, python: Python) -> Requirements:
        """Make one concession to the conflict, and return the requirements to try next."""
        wanted = self._solver.without_what_is_set_aside(wanted)
        named = conflict.packages
        if "jaxlib" in named and self._solver.could_add_jaxs_archive(wanted):
            return with_jaxs_archive(wanted)

        negotiable = [need for need in wanted.needs if need.name not in self._plan.steering.names]
        dead = dead_pins(negotiable, self._solver.by_version(python), wanted.sources)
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
                self._solver.drop_extras(need, f"it cannot be met: {conflict.proof[:300].rstrip('.')}")
                return wanted
        return self._give_up_one(blamed, wanted, conflict, python)

    def _is_solvable_without_extras(self, need: Need, wanted: Requirements, python: Python) -> bool:
        needs = []
        for other in wanted.needs:
            if other == need:
                needs.append(replace(other, extras=()))
            else:
                needs.append(other)
        return self._solver.is_solvable(replace(wanted, needs=tuple(needs), day=None), python)

    def _give_up_one(
        self, blamed: list[Need], wanted: Requirements, conflict: ConflictError, python: Python
    ) -> Requirements:
        """Relax or leave out one need: the first that can't be met even alone, or else the most expendable."""
        broken = []
        for need in blamed:
            alone = Requirements((need,), sources=wanted.sources)
            if not self._solver.is_solvable(alone, python):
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


def _expendability(need: Need) -> tuple[bool, bool, bool]:
    """Rank a requirement among those that clash. The highest gives way.

    The code is likeliest to depend on the exact release of a framework or simulator.
    """
    is_central = need.name.startswith(("torch", "jax", "tensorflow", "gym"))
    return bool(need.specifier), not is_central, need.name in ("numpy", "protobuf") or not need.is_well_known
