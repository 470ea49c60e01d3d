"""One resolve of a project's requirements, which sets aside whatever cannot be fetched or built."""

import os
from collections.abc import Callable
from dataclasses import replace

from rldoctor.base.system.debug import debug
from rldoctor.installers.pythons import Python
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
from rldoctor.model.project import Need
from rldoctor.model.torch_indexes import torch_index
from rldoctor.workflows.setup.departures import Departures
from rldoctor.workflows.setup.index import newest_alone
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.solution import Requirements, Solution, requirement_line
from rldoctor.workflows.setup.source_builds import prepare_metadata


class Solver:
    """It remembers what it has set aside, so that no later resolve meets the same failure."""

    def __init__(self, plan: Plan, departures: Departures, say: Callable[[str], None], *, may_build: bool) -> None:
        self._plan = plan
        self._departures = departures
        self._say = say
        self._may_build = may_build
        self._substitutes: dict[Need, Need] = {}
        self._prepared: set[str] = set()
        self._unreachable: set[str] = set()
        self._pytorchs_index_is_down = False

    def solve(self, wanted: Requirements, python: Python) -> Solution:
        """Return a solution, or raise ConflictError if there is none. What can't be fetched or built is set aside."""
        while True:
            if wanted.sources.torch_variant and self._pytorchs_index_is_down:
                raise ConflictError("PyTorch's index cannot be reached")
            wanted = self.without_what_is_set_aside(wanted)
            try:
                lock = resolve(wanted.as_query(may_build=self._may_build), self._target(python))
            except ConflictError as conflict:
                if not self._may_build or not mend_after(conflict, self._target(python), wanted.sources):
                    raise
                note = f"{conflict.malformed_release} spells a requirement in a way that only pip before 24.1 takes."
                self._departures.notes.append(f"{note} It was built with that spelling corrected.")
            except (TimedOutError, DiskFullError):
                raise
            except IndexUnavailableError as error:
                self._do_without_index(error, wanted)
            except UvError as error:
                self._set_aside(error, wanted, python)
            else:
                return Solution(python, wanted, lock)

    def is_solvable(self, wanted: Requirements, python: Python) -> bool:
        try:
            self.solve(wanted, python)
        except ConflictError:
            return False
        return True

    def check_for_wheels(self, wanted: Requirements, python: Python) -> None:
        """Raise ConflictError at once if a compiled package has no wheel of that day for this Python.

        The resolver would first build every old release of the other packages, in search of a way round.
        """
        query = self.without_what_is_set_aside(wanted).as_query(may_build=False)
        compiled = [need for need in wanted.needs if need.name in query.wheels_only and not need.source]
        if not compiled or not wanted.day:
            return
        alone = replace(query, requirements=list(map(requirement_line, compiled)), with_dependencies=False)
        try:
            resolve(alone, self.by_version(python))
        except ConflictError:
            raise
        except UvError as error:  # the whole resolve meets it too, and knows what to do
            debug(f"the wheels could not be looked up: {error}")

    def could_add_jaxs_archive(self, wanted: Requirements) -> bool:
        return _jax_archive() not in {*wanted.sources.find_links, *self._unreachable}

    def _target(self, python: Python) -> Target:
        if python.executable:
            return Target(python.executable)
        return self.by_version(python)

    def by_version(self, python: Python) -> Target:
        """Return a target that states Python's version, since a query that may not build runs no interpreter."""
        return Target(version=self._plan.machine.interpreter(python.minor).version)

    def without_what_is_set_aside(self, wanted: Requirements) -> Requirements:
        postponed = self._departures.postponed
        needs = []
        for need in wanted.needs:
            while need in self._substitutes:
                need = self._substitutes[need]
            if not self._may_build and need.source and not need.source.startswith("file:"):
                postponed[need.name] = requirement_line(need)
            if need not in self._departures.left_out and need.name not in postponed:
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
        self._departures.notes.append(f"JAX's archive at {_jax_archive()} could not be reached.")

    def _set_aside(self, error: UvError, wanted: Requirements, python: Python) -> None:
        """Deal with a package that could not be fetched or built, or raise the error if nothing can be done."""
        source = _need_whose_source_failed(error, wanted)
        if source and isinstance(error, SourceUnavailableError):
            self._do_without_source(source, error)
        elif source:
            self._departures.postponed[source.name] = requirement_line(source)
        elif isinstance(error, BuildError) and error.name not in self._departures.postponed:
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
            self._departures.moved[need.name] = f"that could not be fetched: {error.reason}"
        else:
            self._say(f"{need.name} cannot be fetched, and is left out")
            self._departures.left_out[need] = f"it could not be fetched: {error.reason}"

    def _after_failed_build(self, build: BuildError, wanted: Requirements, python: Python) -> None:
        """Drop the extra that led to this release, or read its metadata with other tools, or postpone its build."""
        need = _need_named(build.name, wanted)
        if need and need.extras and not need.version and self._newest(need, wanted, python) != build.version:
            self.drop_extras(need, f"with it the resolver goes back to {build.requirement}, which does not build")
            return
        is_new = build.requirement not in self._prepared
        self._prepared.add(build.requirement)
        if is_new and self._may_build and prepare_metadata(build, python, wanted.sources):
            return
        with_extras = str(Need(build.name, extras=need.extras)) if need else build.name
        self._departures.postponed[build.name] = build.requirement.replace(build.name, with_extras, 1)

    def _newest(self, need: Need, wanted: Requirements, python: Python) -> str | None:
        query = replace(wanted, needs=(need,)).as_query(may_build=False)
        return newest_alone(need.name, query, self.by_version(python))

    def drop_extras(self, need: Need, why: str) -> None:
        self._substitutes[need] = replace(need, extras=())
        self._departures.notes.append(f"{need.place} asks for {need}. Its extra was left out, since {why}.")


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
