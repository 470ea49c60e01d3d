"""Whether each pin can be installed at all, as far as that can be told offline, and what can't be told."""

import re
from collections.abc import Iterator
from pathlib import Path

from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.forecast import Forecast
from rldoctor.hardware.catalogue import torch_rows
from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, advice
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import allows, covers
from rldoctor.model.snapshot import Distribution, Interpreter
from rldoctor.model.torch_indexes import public_torch_index
from rldoctor.readers.specs.model import Pin, Spec, index_variant
from rldoctor.readers.specs.sources import local_path

# conda's runtime libraries, each of which exists for one system alone.
_CONDA_RUNTIMES = {
    "linux": {"libgcc-ng", "libstdcxx-ng", "ld-impl-linux-64", "libgcc-mutex", "libgomp"},
    "win32": {"vc", "vs2015-runtime", "vc14-runtime", "ucrt", "wincertstore"},
    "darwin": {"libcxx"},
}
_BACKENDS = {"keras": ("tensorflow", "jax", "torch", "theano", "cntk", "plaidml")}  # any one will do
_SYSTEM_NAMES = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}
_JAX_ARCHIVE = "https://storage.googleapis.com/jax-releases/jax_cuda_releases.html"
_CONDA_BUILD_FOLDER = re.compile(r"/work(/dist/[^/]+|/[\w-]+)?$")


def unavailable(predicted: Forecast, spec: Spec) -> Iterator[Finding]:
    python = predicted.snapshot.interpreter
    has_other_sources = not all(map(index_variant, [*spec.find_links, *spec.extra_index_urls]))
    for distribution in predicted.snapshot.distributions:
        pin = predicted.pins[distribution.name]
        if releases.releases(distribution.name) and not (pin.conda or pin.in_image or pin.url):
            yield from _from_table(distribution, pin, python, has_other_sources or bool(pin.index) or pin.is_found)


def _from_table(package: Distribution, pin: Pin, python: Interpreter, has_other_sources: bool) -> Iterator[Finding]:
    name = package.name
    version = package.version
    known = releases.releases(name)
    row = releases.release(name, version)
    local = version.partition("+")[2]
    variant = local or pin.variant or ""
    offered = []
    if name == "torch":
        offered = [build.variant for build in torch_rows(version)]
    here = f"Python {python.minor} on {_SYSTEM_NAMES[python.platform]}"
    if not version:
        # A range that also takes releases newer than the table's can't be ruled out.
        allowed = [release for release in known if allows(pin.specifier, release.version)]
        if allowed and allowed[0] != known[0] and not releases.candidates(pin.name, pin.specifier, python):
            yield _no_wheel(pin, python, f"No release of {pin} has a wheel for {here}.")
    elif row and not releases.installable(row, python):
        is_jaxlib_from_elsewhere = local and has_other_sources and name == "jaxlib"
        if allows(row.requires_python, python.version) and not is_jaxlib_from_elsewhere:
            yield _no_wheel(pin, python, f"{package} has no wheel for {here}.", version)
    elif offered and variant.startswith("cu") and variant not in offered:
        cause = f"The tables know {listed(offered)} builds of {package}, and no {variant} build."
        yield Finding("unknown", "That build of torch may not exist", cause, packages=(name,), id="release-unknown")
    elif not row and not local and not has_other_sources and releases.is_missing(name, version):
        yield _no_wheel(pin, python, f"PyPI does not have {package}.", version)
    elif not row and not pin.is_found:
        cause = f"{package} is not in the tables, which have PyPI's releases up to {known[0].version}."
        fix = advice("a resolve that succeeds settles this, and --offline makes none")
        yield Finding("unknown", f"Little is known of {package}", cause, fix, packages=(name,), id="release-unknown")


def _no_wheel(pin: Pin, python: Interpreter, cause: str, version: str = "") -> Finding:
    options = releases.candidates(pin.name, "", python)
    if options:
        later = [row for row in options if numbers(row.version) > numbers(version)]
        nearest = later[-1] if later else options[0]
        fix = advice(f"use {pin.name} {nearest.version}, or another Python")
    else:
        fix = advice("use another Python or platform")
    wanted = f"{pin.name} {version}" if version else str(pin)
    return Finding("error", f"{wanted} cannot be installed", cause, fix, packages=(pin.name,), id="no-wheel")


def unreachable_sources(spec: Spec, pins: list[Pin]) -> Iterator[Finding]:
    """Find requirements whose address is dead, and builds whose index the file does not name."""
    paths = [pin for pin in pins if _names_absent_build_folder(pin)]
    if paths:
        yield Finding(
            "error",
            f"The file points into another machine's folders for {counted(len(paths), 'package')}",
            f"{listed(pin.name for pin in paths)} came from conda, and `pip freeze` wrote down where conda built them.",
            advice("write the file again from that environment", "python -m pip list --format=freeze"),
            id="source-unavailable",
            location=paths[0].location,
        )
    for pin in pins:
        local = (pin.version or "").partition("+")[2]
        if "git://github.com" in (pin.source or ""):
            cause = f"{pin.name} is fetched over git://, which GitHub no longer serves."
            fix = advice("write git+https:// in its place")
            yield Finding(
                "error", f"{pin.name} cannot be fetched", cause, fix, id="source-unavailable", location=pin.location
            )
        elif local and pin.name in ("torch", "jaxlib") and _has_only_pypi(pin, spec):
            option = f"--extra-index-url {public_torch_index(local)}" if pin.name == "torch" else "--find-links"
            yield Finding(
                "warning",
                f"PyPI does not have {pin}",
                "The file names no other index, so the install fails unless its command or pip's settings name one.",
                advice(f"add {option} to the file"),
                id="source-unavailable",
                location=pin.location,
            )
        elif _needs_jaxs_archive(pin) and _has_only_pypi(pin, spec):
            yield Finding(
                "warning",
                f"PyPI does not have the jaxlib that {pin} needs",
                "That extra asks for a build from JAX's own archive, which the file does not name.",
                advice(f"add --find-links {_JAX_ARCHIVE} to the file, or use jax[cuda12] 0.4.30 or later"),
                id="source-unavailable",
                location=pin.location,
            )


def _names_absent_build_folder(pin: Pin) -> bool:
    path = local_path(pin) or ""
    return bool(_CONDA_BUILD_FOLDER.search(path)) and not Path(path).exists()


def _has_only_pypi(pin: Pin, spec: Spec) -> bool:
    return not (spec.complete or pin.is_found or _names_a_source(pin, spec))


def _needs_jaxs_archive(pin: Pin) -> bool:
    has_old_extra = any(extra.endswith(("-pip", "-local")) for extra in pin.extras)
    return pin.name == "jax" and has_old_extra and covers("<0.4.30", pin.version or "")


def _names_a_source(pin: Pin, spec: Spec) -> bool:
    return bool(pin.url or pin.index or spec.index_url or spec.extra_index_urls or spec.find_links)


def exported_elsewhere(pins: list[Pin], platform: str) -> Iterator[Finding]:
    first_runtimes: dict[str, Pin] = {}
    for system, names in _CONDA_RUNTIMES.items():
        for pin in pins:
            if pin.conda and pin.specifier and pin.name in names:
                first_runtimes.setdefault(system, pin)
    if not first_runtimes or platform in first_runtimes:
        return
    system, runtime = next(iter(first_runtimes.items()))
    yield Finding(
        "error",
        f"This environment was exported on {_SYSTEM_NAMES[system]}",
        f"It pins that system's builds, such as {runtime.match_spec}, "
        f"which conda does not have for {_SYSTEM_NAMES[platform]}.",
        advice("export only what was asked for, on the machine that has it", "conda env export --from-history"),
        id="exported-for-another-system",
        location=runtime.location,
    )


def contradictions(pins: list[Pin]) -> Iterator[Finding]:
    exact = {(pin.name, pin.step, pin.conda): pin for pin in reversed(pins) if pin.version}
    for pin in pins:
        other = exact.get((pin.name, pin.step, pin.conda), pin)
        if other is pin or allows(pin.specifier, other.version or "") or allows(other.specifier, pin.version or "0"):
            continue
        yield Finding(
            "error",
            f"{pin.name} is pinned twice",
            f"{other.location.file}:{other.location.line} asks for {other}, and this line for {pin}.",
            advice("keep one of them"),
            id="requirement-conflict",
            location=pin.location,
        )


def without_framework(pins: list[Pin], predicted: Forecast) -> Iterator[Finding]:
    """Name the libraries that the file asks for, and that can't be imported since nothing brings their framework."""
    if any(pin.conda or pin.url or pin.in_image for pin in pins):
        return  # what those bring is not known
    packages = Packages.of(predicted.snapshot)
    for pin in pins:
        library = packages.by_name.get(pin.name)
        if not library or pin.constraint:
            continue
        row = packages.library(library)
        frameworks = _BACKENDS.get(pin.name) or (row.trains_with if row else ())
        if frameworks and not any(map(packages.find, frameworks)):
            yield Finding(
                "error",
                f"{pin.name} has no framework to train with",
                f"{library} leaves the choice of a build of {frameworks[0]} to its user, and the file names none.",
                advice(f"`rldoctor recommend {frameworks[0]} {pin}` names a build that fits"),
                packages=(pin.name,),
                id="framework-missing",
                location=pin.location,
            )


def not_judged(pins: list[Pin], *, resolved: bool) -> Iterator[Finding]:
    """Name the pins whose wheels and own requirements were not looked at."""
    from_index = []
    from_conda = []
    not_fetched = []
    not_read = []
    for pin in pins:
        if pin.constraint or pin.in_image:
            continue
        if not (pin.url or pin.conda or resolved or releases.releases(pin.name)):
            from_index.append(pin)
        if pin.conda:
            from_conda.append(pin)
        if pin.url:
            if not local_path(pin):
                not_fetched.append(pin)
            elif not pin.is_followed:
                not_read.append(pin)
    kinds = {
        "The tables do not have {}. They may lack a wheel, or bring in a framework.": from_index,
        "conda's channels were not asked for {}.": from_conda,
        "The source of {} was not fetched.": not_fetched,
        "What {} requires was not read.": not_read,
    }
    for cause, group in kinds.items():
        if not group:
            continue
        names = list(dict.fromkeys(pin.name for pin in group))
        fix = None
        if group is from_index:
            fix = advice("a resolve that succeeds settles this, and --offline makes none")
        yield Finding(
            "unknown",
            f"{counted(len(names), 'package')} could not be fully judged",
            cause.format(listed(names)),
            fix,
            id="release-unknown",
            location=group[0].location,
        )
