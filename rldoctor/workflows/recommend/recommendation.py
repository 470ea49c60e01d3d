"""`recommend`: the newest set of releases in which the rules find no fault on a machine."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from rldoctor.base.errors import UsageError
from rldoctor.base.text.wording import listed
from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.diagnose.preinstall.resolution import SpecResolver
from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import Library, table
from rldoctor.model.findings import Finding, Fix, advice
from rldoctor.model.requirements import covers, sorted_extras
from rldoctor.readers.specs.model import Pin, pin_of
from rldoctor.workflows.recommend.index_search import IndexSearch
from rldoctor.workflows.recommend.table_search import COMMAND_LINE, TableSearch, for_old_cards, torch_version

_LIKELY_PYTHONS = ("3.11", "3.10", "3.12", "3.7")  # the last for TensorFlow 1
_ALIASES = {"pytorch": "torch", "sb3": "stable-baselines3", "dopamine": "dopamine-rl", "ml-agents": "mlagents"}


@dataclass(frozen=True)
class Recommendation:
    pins: list[Pin]
    python: str
    findings: list[Finding]

    @property
    def torch_variant(self) -> str | None:
        _, _, variant = torch_version(self.pins).partition("+")
        return variant or None


def recommend(
    packages: list[str], machine: Machine, *, offline: bool = False, say: Callable[[str], None] = lambda text: None
) -> Recommendation:
    """Choose releases. The tables propose them for the packages that they know, and the index settles the rest."""
    wanted = _wanted(packages)
    known = [pin for pin in wanted if _is_in_tables(pin)]
    others = [pin for pin in wanted if not _is_in_tables(pin)]
    tables = TableSearch(machine)
    proposed = tables.extend([], known)
    if proposed is None:
        fix = _another_python(known, machine) if tables.python_is_obstacle else None
        return _refusal(wanted, machine, tables.obstacle, fix)
    proposed += for_old_cards(proposed, machine)
    from_tables = Recommendation([*proposed, *others], machine.python, list(map(_not_judged, others)))
    if offline:
        return from_tables
    index = IndexSearch(machine, SpecResolver(machine, machine.python, say))
    # A package from outside the tables may hold the stack back, and the proposal would then hold it back in turn.
    starts = [wanted] if others else [proposed, wanted]
    for start in starts:
        pins = index.find(start)
        if pins:
            limits = [] if start is proposed else for_old_cards(pins, machine)
            return Recommendation([*pins, *limits], machine.python, [])
        if index.obstacle and index.obstacle.id == "index-unreachable":
            return Recommendation([], machine.python, [index.obstacle])
    if index.obstacle:
        return _refusal(wanted, machine, index.obstacle.cause, index.obstacle.fix)
    return _refusal(wanted, machine, "", None)


def _wanted(packages: list[str]) -> list[Pin]:
    """Return one pin for each name, and add each RL library's framework even if the library does not declare it."""
    wanted: dict[str, Pin] = {}
    for text in packages:
        pin = pin_of(text, COMMAND_LINE)
        if pin is None or pin.url:
            raise UsageError(f"{text!r} is not a package such as torch or 'stable-baselines3>=2'")
        name = _ALIASES.get(pin.name, pin.name)
        earlier = wanted.get(name, Pin(name, location=COMMAND_LINE))
        specifier = ",".join(part for part in (earlier.specifier, pin.specifier) if part)
        wanted[name] = replace(earlier, specifier=specifier, extras=sorted_extras(earlier.extras, pin.extras))
    named = set(map(family, wanted))
    for row in table(Library):
        library = wanted.get(row.distribution)
        if not library or not covers(row.versions, library.version or "99"):  # 99 stands for the newest
            continue
        for name in row.trains_with:
            if name not in named:
                wanted[name] = Pin(name, location=COMMAND_LINE)
    return list(wanted.values())


def _is_in_tables(pin: Pin) -> bool:
    if pin.version:
        return bool(releases.release(pin.name, pin.version))
    return bool(releases.releases(pin.name))


def _refusal(wanted: list[Pin], machine: Machine, obstacle: str, fix: Fix | None) -> Recommendation:
    packages = listed(map(str, wanted))
    cause = f"No releases of {packages} work together on Python {machine.python} with this driver and card."
    if obstacle:
        cause += f" The obstacle: {obstacle}"
    finding = Finding("error", "There is no set to recommend", cause, fix, id="no-recommendation")
    return Recommendation([], machine.python, [finding])


def _not_judged(pin: Pin) -> Finding:
    cause = "It is not in the tables, and the index was not asked, so it is left to the installer."
    return Finding("unknown", f"{pin.name} was not judged", cause, id="release-unknown")


def _another_python(wanted: list[Pin], machine: Machine) -> Fix | None:
    for python in _LIKELY_PYTHONS:
        if python == machine.python:
            continue
        chosen = TableSearch(replace(machine, python=python)).extend([], wanted)
        if chosen:
            return advice(f"use Python {python}, which has {listed(map(str, chosen), 4)}: --python-version {python}")
    return None
