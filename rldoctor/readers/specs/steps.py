"""Installs that follow each other, where a later one may replace what an earlier one put there."""

from dataclasses import replace

from rldoctor.model.requirements import allows, sorted_extras
from rldoctor.readers.specs.model import Pin


class Installed:
    """The pins that stand after each step so far."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[Pin]] = {}
        self._constraints: list[Pin] = []
        self._step = 0

    @property
    def pins(self) -> list[Pin]:
        installed = []
        for pins in self._by_name.values():
            installed += pins
        return installed + self._constraints

    def install(self, pins: list[Pin], *, upgrade: bool = False) -> None:
        wanted: dict[str, list[Pin]] = {}
        for pin in pins:
            placed = replace(pin, step=self._step + pin.step)
            if pin.constraint:
                self._constraints.append(placed)
            else:
                wanted.setdefault(pin.name, []).append(placed)
        for name, new in wanted.items():
            old = self._by_name.get(name, [])
            if old and not upgrade and all(_is_met(pin, old[0]) for pin in new):
                extras = sorted_extras(old[0].extras, *(pin.extras for pin in new))
                self._by_name[name] = [replace(old[0], extras=extras), *old[1:]]
            else:
                # An extra's packages stay behind when the package that asked for them is replaced.
                extras = old[0].extras if old else ()
                self._by_name[name] = [replace(pin, extras=pin.extras or extras) for pin in new]
        self._step += 1 + max((pin.step for pin in pins), default=0)

    def remove(self, name: str) -> None:
        self._by_name.pop(name, None)


def _is_met(wanted: Pin, present: Pin) -> bool:
    """Tells whether a package already meets the requirement, in which case an installer leaves it alone."""
    if wanted.url:
        return False
    if present.version:
        return allows(wanted.specifier, present.version)
    return not wanted.specifier or (present.in_image and not wanted.version)
