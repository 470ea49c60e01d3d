"""Code that was compiled or generated against another numpy, protobuf or jaxlib than the one installed."""

import re
from collections import defaultdict
from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.rules.assumptions import hedged
from rldoctor.diagnose.rules.files import file_name
from rldoctor.diagnose.rules.replacements import least_disturbing_first
from rldoctor.hardware.frameworks.base import Way
from rldoctor.hardware.frameworks.jax import CUDA_PLUGIN, takes_plugin
from rldoctor.matrices.lookup import family, numbers
from rldoctor.matrices.tables import Conflict, table
from rldoctor.model.findings import Finding, Remedy, repair
from rldoctor.model.requirements import allows, covers, is_version, public
from rldoctor.model.snapshot import Build, Distribution, Probe
from rldoctor.registry.rules import Case, Layer, Role, rule

# The first release of numpy to have each version of its C API.
_NUMPY_C_API = {
    0xD: "1.16",
    0xE: "1.20",
    0xF: "1.22",
    0x10: "1.23",
    0x11: "1.25",
    0x12: "2.0",
    0x13: "2.1",
    0x14: "2.3",
}
_WANTED_API = re.compile(r"compiled against (?:API|NumPy C-API) version (0x[0-9a-f]+)")


def newer(distribution: Distribution, freed_of: str) -> str:
    """Return a requirement for its first release known to have lost a limit on `freed_of`, or else any later one."""
    for row in table(Conflict):
        bound = re.search(r"<(?!=)([\d.]+)", row.versions)  # the version after a "<", but not after a "<="
        about_it = row.package == family(distribution.name) and row.needs.startswith(f"{freed_of}<")
        if bound and about_it and covers(row.versions, distribution.version):
            return f"{distribution.name}>={bound[1]}"
    return f"{distribution.name}>{distribution.version.partition('+')[0]}"


def upgrading(users: list[Distribution], freed_of: str) -> Way:
    """Offer later releases of the packages that hold `freed_of` back."""
    remedy = Remedy(require=tuple(newer(user, freed_of) for user in users))
    return Way(f"upgrade {listed(_names(users))}", remedy)


def _names(distributions: list[Distribution]) -> list[str]:
    return [distribution.name for distribution in distributions]


@rule("numpy-abi-mismatch", Layer.BINARY_INTERFACE, Role.EITHER)
def numpy_abi_mismatch(case: Case) -> Iterator[Finding]:
    """An extension was compiled for another numpy than the one installed.

    One built for numpy 1 fails under numpy 2 or, if it uses an old pybind11, imports and returns wrong arrays. One
    built for a newer numpy fails under an older.
    """
    numpy = case.packages.find("numpy")
    if not numpy:
        return
    built_for_numpy_1 = [package for package in case.packages.by_name.values() if package.numpy_abi == 1]
    if built_for_numpy_1 and numbers(numpy.version) >= (2,):
        yield _numpy_too_new(numpy, built_for_numpy_1, case)
        return
    for probe in case.snapshot.probes:
        if not probe.failed:
            continue
        wanted = _WANTED_API.search(probe.output)
        if wanted:
            yield _numpy_too_old(numpy, probe, wanted[1], case)


def _numpy_too_new(numpy: Distribution, victims: list[Distribution], case: Case) -> Finding:
    requirement = _numpy_1_requirement(case)
    downgrade = Way(f"install {requirement}", Remedy(require=(requirement,)))
    verb = "were" if len(victims) > 1 else "was"
    return Finding(
        "error",
        f"{listed(_names(victims), 3)} can't work with numpy 2",
        f"{listed(map(str, victims), 12)} {verb} built for numpy 1, and {numpy} is installed.",
        least_disturbing_first(case, downgrade, upgrading(victims, "numpy")),
        tuple(f"{file_name(victim.numpy_evidence)} knows only numpy 1's C API" for victim in victims[:5]),
        (*_names(victims), "numpy"),
    )


def _numpy_1_requirement(case: Case) -> str:
    """Ask for the release of numpy 1 that conda lists, or else for any."""
    for record in case.snapshot.conda:
        if record.name == "numpy" and record.version < "2":
            return f"numpy=={record.version}" if record.version else "numpy<2"
    return "numpy<2"


def _numpy_too_old(numpy: Distribution, probe: Probe, wanted_api: str, case: Case) -> Finding:
    floor = _NUMPY_C_API.get(int(wanted_api, 16))
    requirement = f"numpy>={floor}" if floor else f"numpy>{numpy.version}"
    victim = _caller_of_numpy(probe)
    return Finding(
        "error",
        f"numpy is too old for {victim}",
        f"{case.named(victim)} was built for numpy's C API {wanted_api}, which {numpy} does not have.",
        repair(f"install {requirement}", Remedy(require=(requirement,))),
        packages=(victim, probe.distribution, "numpy"),
    )


def _caller_of_numpy(probe: Probe) -> str:
    """Return the innermost distribution in the traceback other than numpy, or else the one that was imported."""
    for name in probe.blamed:
        if name != "numpy":
            return name
    return probe.distribution


@rule("protobuf-mismatch", Layer.VERSIONS, Role.EITHER)
def protobuf_mismatch(case: Case) -> Iterator[Finding]:
    """A package's generated `_pb2.py` files don't run on the installed protobuf.

    Code from before protoc 3.19 fails on protobuf 4. Newer code needs a runtime at least as new as its generator.
    """
    protobuf = case.packages.find("protobuf")
    if not protobuf:
        return
    for needs, victims in _protobuf_victims(protobuf, case).items():
        too_new = needs.startswith("<")
        ways = [Way(f"install protobuf{needs}", Remedy(require=(f"protobuf{needs}",)))]
        if too_new:
            ways.append(upgrading(victims, "protobuf"))
        declared = any(_declares_protobuf(victim, case) for victim in victims)
        yield Finding(
            "error" if declared else "warning",
            f"protobuf is too {'new' if too_new else 'old'} for {listed(_names(victims), 3)}",
            f"The generated code of {listed(map(str, victims))} needs protobuf{needs}, and {protobuf} is installed.",
            least_disturbing_first(case, *ways),
            tuple(victim.protobuf_evidence for victim in victims[:3]),
            (*_names(victims), "protobuf"),
        )


def _protobuf_victims(protobuf: Distribution, case: Case) -> dict[str, list[Distribution]]:
    """Group the packages whose generated code can't run on this protobuf, by the range that they need."""
    pure_python = case.snapshot.variables.get("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION") == "python"
    victims = defaultdict(list)
    for package in case.packages.by_name.values():
        needs = package.protobuf_needs
        if not needs or allows(needs, protobuf.version):
            continue
        if pure_python and needs.startswith("<"):  # that implementation still runs old code
            continue
        if case.packages.library(package) and case.imports(package.name):
            continue
        victims[needs].append(package)
    return victims


def _declares_protobuf(package: Distribution, case: Case) -> bool:
    return any(need.name.lower() == "protobuf" for need in case.packages.needs[package.name])


@rule("jax-version-mismatch", Layer.BINARY_INTERFACE, Role.EITHER)
def jax_version_mismatch(case: Case) -> Iterator[Finding]:
    """jax, jaxlib and the CUDA plugin are released together, and must be in step.

    jax refuses a jaxlib outside its own range. From 0.5.3, jaxlib refuses a plugin of any other release.
    """
    build = _jax_build(case)
    jaxlib = case.packages.find("jaxlib")
    if not build or not jaxlib or not is_version(build.version) or not is_version(jaxlib.version):
        return
    release = public(jaxlib.version)
    plugins = [package for name, package in case.packages.by_name.items() if CUDA_PLUGIN.fullmatch(name)]
    if build.minimum_jaxlib:
        fitting = f">={build.minimum_jaxlib},<={public(build.version)}"
        accepted = fitting
    else:
        fitting = f"<={public(build.version)}"
        accepted = _declared_jaxlib_range(case, default=f"=={release}")
    if not allows(fitting, release):
        together = tuple(f"{package.name}=={build.version}" for package in [jaxlib, *plugins])
        finding = Finding(
            "error",
            "jaxlib does not match jax",
            f"{build} needs jaxlib{fitting}, and {jaxlib} is installed.",
            repair(f"install jaxlib {build.version}", Remedy(require=together), Remedy(require=(f"jaxlib{fitting}",))),
            packages=("jax", "jaxlib"),
        )
        yield hedged(finding, case)
        return
    stale = [plugin for plugin in plugins if plugin.version and not takes_plugin(release, plugin.version, accepted)]
    if stale:
        pins = tuple(f"{plugin.name}=={release}" for plugin in plugins)
        finding = Finding(
            case.gpu_loss(build, breaks=bool(case.gpus)),
            "jax's CUDA plugin does not match jaxlib",
            f"{jaxlib} will not use {listed(map(str, stale))}, so jax runs on the CPU.",
            repair(f"install the plugin {release}", Remedy(require=pins)),
            packages=("jax", *_names(stale)),
            costs_gpu=True,
        )
        yield hedged(finding, case)


def _jax_build(case: Case) -> Build | None:
    for build in case.snapshot.builds:
        if build.framework == "jax":
            return build
    return None


def _declared_jaxlib_range(case: Case, default: str) -> str:
    for need in case.packages.needs["jax"]:
        if need.name == "jaxlib":
            return str(need.specifier)
    return default
