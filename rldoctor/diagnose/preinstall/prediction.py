"""From a file's pins to a forecast, allowing for how installers treat steps, indexes, overrides and conda."""

from dataclasses import replace

from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.forecast import Forecast, applicable, forecast
from rldoctor.diagnose.preinstall.machine import Machine
from rldoctor.hardware.catalogue import torch_rows
from rldoctor.matrices.lookup import family
from rldoctor.model.requirements import allows, covers, is_cuda_part, normalised, parsed
from rldoctor.model.snapshot import FRAMEWORKS, Interpreter
from rldoctor.readers.specs.model import Pin, Spec

# Each requires its package with no extra and, as a rule, no upper bound.
_BROUGHT_IN_BY = {
    "jax": ("brax", "chex", "distrax", "dm-haiku", "equinox", "flax", "gymnax", "mujoco-mjx", "optax", "rlax"),
    "mujoco": ("dm-control",),
}


def predict(spec: Spec, machine: Machine, version: str) -> Forecast:
    python = machine.interpreter(version)
    overrides = {pin.name: pin.specifier for pin in applicable(spec.overrides, python)}
    pins = []
    for pin in _still_standing(applicable(spec.needed, python), python):
        if not _is_kept_consistent_by_conda(pin):
            pins.append(replace(pin, specifier=overrides.get(pin.name, pin.specifier)))
    if not spec.complete:
        pins = _with_implied(pins)
    pins = _with_cuda_jaxlib(pins, spec)
    predicted = forecast(pins, machine, version, complete=spec.complete)
    if better := _better_guesses(predicted):
        guessed = predicted.guessed
        rest = [pin for pin in pins if pin.name not in better]
        predicted = forecast([*better.values(), *rest], machine, version, complete=spec.complete)
        predicted.guessed |= guessed & better.keys()
    for distribution in predicted.snapshot.distributions:
        pin = predicted.pins[distribution.name]
        distribution.assumed = distribution.name in predicted.guessed
        # PyPI's metadata does not bind these installs.
        is_free = pin.conda or pin.no_deps or spec.complete
        binding = []
        for line in distribution.requires:
            if is_cuda_part(line) or not (is_free or _name_in(line) in overrides):
                binding.append(line)
        distribution.requires = binding
    return predicted


def _name_in(requirement: str) -> str:
    need = parsed(requirement)
    return normalised(need.name) if need else ""


def _still_standing(pins: list[Pin], python: Interpreter) -> list[Pin]:
    """Drop the pins that a later install replaces, because it requires another release of them."""
    latest = {}
    for pin in pins:
        if pin.version and not pin.no_deps and releases.releases(pin.name):
            latest[pin.name] = pin
    replaced = set()
    for pin in latest.values():
        for need in releases.requirements(pin.name, pin.version or "", python):
            earlier = latest.get(normalised(need.name))
            if earlier and earlier.step < pin.step and not allows(need.specifier, earlier.version or ""):
                replaced.add(earlier)
    return [pin for pin in pins if pin not in replaced]


def _is_kept_consistent_by_conda(pin: Pin) -> bool:
    """Tell whether conda keeps the package in step with NumPy.

    It builds a compiled package once for each NumPy, and its solver picks a pair that fits.
    """
    rows = releases.releases(pin.name)
    is_compiled = bool(rows) and rows[0].linux[:1] != ("source",) and "py3" not in rows[0].linux
    return pin.conda and is_compiled and family(pin.name) not in (*FRAMEWORKS, "jaxlib", "numpy")


def _better_guesses(predicted: Forecast) -> dict[str, Pin]:
    """Return pins to use in place of the forecast's poor guesses.

    A forecast passes over old releases whose requirements the tables lack, though only those may be allowed.
    """
    better = {}
    for distribution in predicted.snapshot.distributions:
        pin = predicted.pins[distribution.name]
        if not distribution.version and not pin.url:
            rows = releases.candidates(pin.name, pin.specifier, predicted.snapshot.interpreter)
            if rows and not any(row.requires for row in rows):
                better[pin.name] = replace(pin, specifier=f"=={rows[0].version}")
    if torch := _torch_that_the_index_has(predicted):
        better["torch"] = torch
    return better


def _with_implied(pins: list[Pin]) -> list[Pin]:
    """Add what libraries from outside the tables are known to bring in, where the file does not name it."""
    named = {pin.name for pin in pins}
    implied = []
    for name, libraries in _BROUGHT_IN_BY.items():
        users = [pin for pin in pins if pin.name in libraries and not (pin.constraint or pin.no_deps)]
        if users and name not in named and not any(pin.conda for pin in users):
            implied.append(Pin(name, location=users[0].location, step=users[0].step))
    return [*pins, *implied]


def _with_cuda_jaxlib(pins: list[Pin], spec: Spec) -> list[Pin]:
    """Mark an old jax that takes its build from the page of JAX's old CUDA wheels.

    There the build for CUDA outranks the plain one of the same release.
    """
    if not any("jax_cuda_releases" in url for url in spec.find_links):
        return pins
    is_old = any(pin.name in ("jax", "jaxlib") and covers("<0.4.30", pin.version or "") for pin in pins)
    marked = []
    for pin in pins:
        if is_old and pin.name == "jax" and not pin.extras:
            marked.append(replace(pin, variant="find-links"))
        else:
            marked.append(pin)
    return marked


def _torch_that_the_index_has(predicted: Forecast) -> Pin | None:
    """Return a better pin for a guessed torch that the file's index does not have.

    An index for an old CUDA stops at an old torch. Beside PyPI, it loses to PyPI's newer release.
    """
    pin = predicted.pins.get("torch")
    if not pin or "torch" not in predicted.guessed or not (pin.variant or "").startswith("cu"):
        return None

    def has_build(version: str) -> bool:
        return any(row.variant == pin.variant for row in torch_rows(version))

    versions = {distribution.name: distribution.version for distribution in predicted.snapshot.distributions}
    newest = versions["torch"]
    if not newest or has_build(newest):
        return None
    if not (pin.index or pin.conda):
        return replace(pin, variant=None)
    for row in releases.candidates("torch", f"<={newest}", predicted.snapshot.interpreter):
        if has_build(row.version) and allows(pin.specifier, row.version):
            return replace(pin, specifier=f"=={row.version}")
    return None
