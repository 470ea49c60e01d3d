"""Finding releases that go together, conceding as little as possible when the project's own wishes can't be met.

In order: another Python, a later day, and then one requirement at a time.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import islice

from rldoctor.base.system.debug import debug
from rldoctor.base.text.wording import listed
from rldoctor.installers.source_archives import FailedBuild, failed_build
from rldoctor.installers.uv import UvError
from rldoctor.model.findings import advice
from rldoctor.model.project import Need
from rldoctor.workflows.setup.errors import SetupError
from rldoctor.workflows.setup.index import first_wheel_from
from rldoctor.workflows.setup.pythons import Python, Pythons
from rldoctor.workflows.setup.resolving import Resolution, Sources, Wishes, requirement_line, resolve
from rldoctor.workflows.setup.source_builds import prepare_metadata

_MOST_PYTHONS, _MOST_CONCESSIONS = 3, 25
_MONTHS_LATER = (1, 3, 6, 9, 12, 15, 18, 24, 30, 36, 48)
_CANNOT_FETCH = re.compile(
    r"Git operation failed|Failed to (download|fetch)(?! and)|Distribution not found|git executable"
)


@dataclass
class Concessions:
    """What was given up, each with its reason."""

    moved: dict[str, str] = field(default_factory=dict)
    left_out: dict[Need, str] = field(default_factory=dict)
    postponed: dict[str, str] = field(default_factory=dict)  # requirements to build once the rest is installed
    notes: list[str] = field(default_factory=list)


class Settler:
    def __init__(self, pythons: Pythons, say: Callable[[str], None]) -> None:
        self._pythons, self._say = pythons, say
        self.concessions = Concessions()
        self._prepared: set[str] = set()
        self._unreachable: set[str] = set()

    def settle(self, wishes: Wishes, minors: list[str]) -> Resolution:
        for _ in range(_MOST_CONCESSIONS):
            if found := self.attempt(wishes, minors) or self._later(wishes, minors):
                return found
            python = self._first_python(minors)
            try:
                return self._resolve(replace(wishes, day=None), python)
            except UvError as error:
                wishes = self._concede(wishes, error, python)
        raise SetupError(
            "The project's requirements cannot be met", f"{_MOST_CONCESSIONS} of them were relaxed in vain."
        )

    def attempt(self, wishes: Wishes, minors: list[str]) -> Resolution | None:
        """On the first of the best few Pythons on which the wishes can be met as they are."""
        for python in islice(self._pythons.each(minors), _MOST_PYTHONS):
            try:
                return self._resolve(wishes, python)
            except UvError as error:
                debug(f"no solution on Python {python.minor} as of {wishes.day}: {error.reason}")
        return None

    def _first_python(self, minors: list[str]) -> Python:
        if python := next(self._pythons.each(minors), None):
            return python
        cause = f"The project needs Python {' or '.join(minors[:4])}, which is not installed and could not be fetched."
        raise SetupError("No suitable Python was found", cause, advice("install one, or micromamba to fetch it with"))

    def _later(self, wishes: Wishes, minors: list[str]) -> Resolution | None:
        """Releases get deleted, and a wheel may have come later than its source."""
        undated = self.attempt(replace(wishes, day=None), minors) if wishes.day else None
        if not wishes.day or not undated:
            return None
        days = _later_days(wishes.day)
        attempts = (self.attempt(replace(wishes, day=day), minors) for day in days)
        found = next(filter(None, attempts), undated)
        until = f"as of {found.wishes.day}" if found.wishes.day else "as they are today"
        self.concessions.notes.append(f"The index has no working set of {wishes.day}, so packages are taken {until}.")
        return found

    def _resolve(self, wishes: Wishes, python: Python) -> Resolution:
        """Raises UvError only if there is no solution. What can't be fetched or built is set aside."""
        while True:
            aside = self.concessions.postponed
            needs = [need for need in wishes.needs if need not in self.concessions.left_out and need.name not in aside]
            sources = wishes.sources
            reachable = Sources(
                tuple(url for url in sources.indexes if url not in self._unreachable),
                tuple(url for url in sources.find_links if url not in self._unreachable),
                sources.torch_variant,
            )
            wishes = replace(wishes, needs=tuple(needs), excluded=tuple(aside), sources=reachable)
            try:
                return resolve(wishes, python)
            except UvError as error:
                if error.unsatisfiable and not failed_build(error):
                    raise
                self._set_aside(error, wishes, python)

    def _set_aside(self, error: UvError, wishes: Wishes, python: Python) -> None:
        text, build = "".join(str(error).split()), failed_build(error)
        source = next((need for need in wishes.needs if need.source and _address(need.source) in text), None)
        places = [url for url in (*wishes.sources.indexes, *wishes.sources.find_links) if _address(url) in text]
        if source and _CANNOT_FETCH.search(str(error)):
            self._say(f"{source.name} cannot be fetched, and is left out")
            self.concessions.left_out[source] = f"it could not be fetched: {error.reason}"
        elif source:
            self.concessions.postponed[source.name] = requirement_line(source)
        elif build and build.name not in self.concessions.postponed:
            self._after_failed_build(build, wishes, python)
        elif places:
            self._unreachable.update(places)
            self.concessions.notes.append(f"{listed(places)} could not be reached.")
        elif wishes.sources.torch_variant:
            raise error
        else:
            raise SetupError(
                "The packages could not be looked up", error.reason, advice("put that right and try again")
            )

    def _after_failed_build(self, build: FailedBuild, wishes: Wishes, python: Python) -> None:
        is_new = build.requirement not in self._prepared
        self._prepared.add(build.requirement)
        if not (is_new and prepare_metadata(build, python, wishes.sources)):
            extras = sorted({extra for need in wishes.needs if need.name == build.name for extra in need.extras})
            with_extras = f"{build.name}[{','.join(extras)}]" if extras else build.name
            self.concessions.postponed[build.name] = build.requirement.replace(build.name, with_extras, 1)

    def _concede(self, wishes: Wishes, error: UvError, python: Python) -> Wishes:
        if not error.unsatisfiable:
            raise SetupError("The packages could not be looked up", error.reason)
        text = " ".join(str(error).partition("hint:")[0].split())
        named = set(re.findall(r"[a-z0-9][a-z0-9-]*", text))
        if bound := [line for line in wishes.constraints if re.split(r"[^a-z0-9-]", line)[0] in named]:
            self.concessions.notes.append(f"The constraints {listed(bound)} could not be kept.")
            return replace(wishes, constraints=tuple(line for line in wishes.constraints if line not in bound))
        blamed = [need for need in wishes.needs if need.name in named and need not in self.concessions.left_out]
        if not blamed:
            raise SetupError("The project's requirements cannot be met", error.reason)
        broken = next((need for need in blamed if not self._works_alone(need, wishes, python)), None)
        if broken and broken.name == "jaxlib" and (archive := _jax_archive()) not in self._sources_tried(wishes):
            return replace(wishes, sources=replace(wishes.sources, find_links=(*wishes.sources.find_links, archive)))
        need = broken or max(blamed, key=_expendability)
        self._say(f"{need} cannot be met as it stands")
        if not need.specifier or need.source:
            self.concessions.left_out[need] = error.reason
            return wishes
        why = f"the index has no such release that installs on Python {python.minor}" if broken else error.reason
        nearest = first_wheel_from(need.name, need.version, python.minor) if broken and need.version else None
        relaxed = {need.name: f"=={nearest}" if nearest and nearest != need.version else ""}
        self.concessions.moved.setdefault(need.name, why)
        if need.name == "jaxlib":
            relaxed["jax"] = relaxed["jaxlib"]
            self.concessions.moved.setdefault("jax", "it must be of the same release as jaxlib")
        needs = (replace(each, specifier=relaxed.get(each.name, each.specifier)) for each in wishes.needs)
        return replace(wishes, needs=tuple(needs))

    def _sources_tried(self, wishes: Wishes) -> set[str]:
        return {*wishes.sources.find_links, *self._unreachable}

    def _works_alone(self, need: Need, wishes: Wishes, python: Python) -> bool:
        try:
            return bool(self._resolve(Wishes((need,), sources=wishes.sources), python))
        except UvError:
            return False


def _jax_archive() -> str:
    """PyPI no longer has the older releases of jaxlib, and JAX's installation guide sends people here for them."""
    return os.environ.get("RLDOCTOR_JAX_ARCHIVE") or "https://storage.googleapis.com/jax-releases/jax_releases.html"


def _later_days(day: date) -> Iterator[date]:
    days = (day + timedelta(days=30 * months) for months in _MONTHS_LATER)
    return (each for each in days if each < date.today())


def _address(url: str) -> str:
    """The part of a URL that uv repeats as it was given."""
    return re.split(r"[#?]|\.git\b|@(?![^/]*\.[^/]*/)", re.sub(r"^[\w+]+://([^/]*@)?", "", url))[0].rstrip("/")


def _expendability(need: Need) -> tuple[bool, bool, bool]:
    """Of requirements that clash, the code is likeliest to depend on the exact release of a framework or simulator."""
    is_central = need.name.startswith(("torch", "jax", "tensorflow", "gym"))
    return bool(need.specifier), not is_central, need.name in ("numpy", "protobuf") or not need.is_well_known
