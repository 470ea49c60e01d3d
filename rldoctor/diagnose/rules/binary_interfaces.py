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
from rldoctor.model.snapshot import Distribution
from rldoctor.registry.rules import Case, Layer, Role, rule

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
    """A requirement for its first release known to have lost a limit on `freed_of`, or else for any later one."""
    for row in table(Conflict):
        bound = re.search(r"<(?!=)([\d.]+)", row.versions)
        about_it = row.package == family(distribution.name) and row.needs.startswith(f"{freed_of}<")
        if bound and about_it and covers(row.versions, distribution.version):
            return f"{distribution.name}>={bound[1]}"
    return f"{distribution.name}>{distribution.version.partition('+')[0]}"


def upgrading(users: list[Distribution], freed_of: str) -> Way:
    """Offer later releases of the packages that hold `freed_of` back."""
    remedy = Remedy(require=tuple(newer(each, freed_of) for each in users))
    return Way(f"upgrade {listed(each.name for each in users)}", remedy)


@rule("numpy-abi-mismatch", Layer.BINARY_INTERFACE, Role.EITHER)
def numpy_abi_mismatch(case: Case) -> Iterator[Finding]:
    """An extension was compiled for another numpy than the one installed.

    One built for numpy 1 fails under numpy 2 or, if it uses an old pybind11, imports and returns wrong arrays. One
    built for a newer numpy fails under an older.
    """
    numpy = case.packages.find("numpy")
    if not numpy:
        return
    old = [each for each in case.packages.by_name.values() if each.numpy_abi == 1]
    if old and numbers(numpy.version) >= (2,):
        listed_by_conda = next((p.version for p in case.snapshot.conda if p.name == "numpy" and p.version < "2"), None)
        down = f"numpy=={listed_by_conda}" if listed_by_conda else "numpy<2"
        yield Finding(
            "error",
            f"{listed((each.name for each in old), 3)} can't work with numpy 2",
            f"{listed(map(str, old), 12)} {'were' if old[1:] else 'was'} built for numpy 1, and {numpy} is installed.",
            least_disturbing_first(case, Way(f"install {down}", Remedy(require=(down,))), upgrading(old, "numpy")),
            tuple(f"{file_name(each.numpy_evidence)} knows only numpy 1's C API" for each in old[:5]),
            (*(each.name for each in old), "numpy"),
        )
        return
    for probe in case.snapshot.probes:
        if probe.failed and (wanted := _WANTED_API.search(probe.output)):
            floor = _NUMPY_C_API.get(int(wanted[1], 16))
            up = f"numpy>={floor}" if floor else f"numpy>{numpy.version}"
            victim = next((name for name in probe.blamed if name != "numpy"), probe.distribution)
            yield Finding(
                "error",
                f"numpy is too old for {victim}",
                f"{case.named(victim)} was built for numpy's C API {wanted[1]}, which {numpy} does not have.",
                repair(f"install {up}", Remedy(require=(up,))),
                packages=(victim, probe.distribution, "numpy"),
            )


@rule("protobuf-mismatch", Layer.VERSIONS, Role.EITHER)
def protobuf_mismatch(case: Case) -> Iterator[Finding]:
    """A package's generated `_pb2.py` files don't run on the installed protobuf.

    Code from before protoc 3.19 fails on protobuf 4. Newer code needs a runtime at least as new as its generator.
    """
    protobuf = case.packages.find("protobuf")
    if not protobuf:
        return
    pure_python = case.snapshot.variables.get("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION") == "python"
    victims = defaultdict(list)
    for each in case.packages.by_name.values():
        if each.protobuf_needs and not allows(each.protobuf_needs, protobuf.version):
            excused = pure_python and each.protobuf_needs.startswith("<")
            if not excused and not (case.packages.library(each) and case.imports(each.name)):
                victims[each.protobuf_needs].append(each)
    for needs, group in victims.items():
        too_new = needs.startswith("<")
        ways = [Way(f"install protobuf{needs}", Remedy(require=(f"protobuf{needs}",)))]
        if too_new:
            ways.append(upgrading(group, "protobuf"))
        declared = any(need.name.lower() == "protobuf" for each in group for need in case.packages.needs[each.name])
        yield Finding(
            "error" if declared else "warning",
            f"protobuf is too {'new' if too_new else 'old'} for {listed((each.name for each in group), 3)}",
            f"The generated code of {listed(map(str, group))} needs protobuf{needs}, and {protobuf} is installed.",
            least_disturbing_first(case, *ways),
            tuple(each.protobuf_evidence for each in group[:3]),
            (*(each.name for each in group), "protobuf"),
        )


@rule("jax-version-mismatch", Layer.BINARY_INTERFACE, Role.EITHER)
def jax_version_mismatch(case: Case) -> Iterator[Finding]:
    """jax, jaxlib and the CUDA plugin are released together, and must be in step.

    jax refuses a jaxlib outside its own range. From 0.5.3, jaxlib refuses a plugin of any other release.
    """
    build = next((each for each in case.snapshot.builds if each.framework == "jax"), None)
    jaxlib = case.packages.find("jaxlib")
    if not build or not jaxlib or not is_version(build.version) or not is_version(jaxlib.version):
        return
    floor = f">={build.minimum_jaxlib}," if build.minimum_jaxlib else ""
    fitting = f"{floor}<={public(build.version)}"
    release = public(jaxlib.version)
    plugins = [each for name, each in case.packages.by_name.items() if CUDA_PLUGIN.fullmatch(name)]
    declared = (str(need.specifier) for need in case.packages.needs["jax"] if need.name == "jaxlib")
    accepted = fitting if floor else next(declared, f"=={release}")
    if not allows(fitting, release):
        together = tuple(f"{each.name}=={build.version}" for each in [jaxlib, *plugins])
        finding = Finding(
            "error",
            "jaxlib does not match jax",
            f"{build} needs jaxlib{fitting}, and {jaxlib} is installed.",
            repair(f"install jaxlib {build.version}", Remedy(require=together), Remedy(require=(f"jaxlib{fitting}",))),
            packages=("jax", "jaxlib"),
        )
        yield hedged(finding, case)
    elif stale := [each for each in plugins if each.version and not takes_plugin(release, each.version, accepted)]:
        finding = Finding(
            case.gpu_loss(build, breaks=bool(case.gpus)),
            "jax's CUDA plugin does not match jaxlib",
            f"{jaxlib} will not use {listed(map(str, stale))}, so jax runs on the CPU.",
            repair(f"install the plugin {release}", Remedy(require=tuple(f"{e.name}=={release}" for e in plugins))),
            packages=("jax", *(each.name for each in stale)),
            costs_gpu=True,
        )
        yield hedged(finding, case)
