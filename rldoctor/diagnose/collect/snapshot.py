"""Taking a snapshot: every reader, in order. One that fails leaves a gap, and the rest go on."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future

from rldoctor.base.system.folders import ACTIVE_JOURNAL, journal_folder, names_in
from rldoctor.diagnose.collect import built_against, cuda_libraries, integrity
from rldoctor.diagnose.collect.builds import read_builds
from rldoctor.diagnose.collect.conda import read_conda
from rldoctor.diagnose.collect.distributions import Installed, read_distributions
from rldoctor.diagnose.collect.extensions import TorchLibraries
from rldoctor.diagnose.collect.host import read_host, read_variables
from rldoctor.diagnose.collect.native import Natives
from rldoctor.diagnose.collect.shadows import find_shadows
from rldoctor.hardware.binary.image import MalformedError
from rldoctor.hardware.driver import read_driver
from rldoctor.hardware.frameworks.base import Linkage
from rldoctor.hardware.frameworks.extensions import facts_of, misfit
from rldoctor.hardware.frameworks.torch import COMPANIONS
from rldoctor.installers.variables import saved_variables
from rldoctor.model.snapshot import Driver, Snapshot
from rldoctor.readers.interpreter import describe

_ROM_FOLDERS = {"ale-py": "ale_py/roms", "atari-py": "atari_py/atari_roms"}


def take_snapshot(
    python: str, *, live: bool, driver: Driver | None = None, variables: Mapping[str, str] = os.environ
) -> Snapshot:
    """Examine the environment of that Python. `driver` and `variables` are used in place of this machine's."""
    answer = _ask_meanwhile(driver)
    snapshot = Snapshot(describe(python), live, read_variables(variables))
    snapshot.unfinished_repair = os.path.exists(journal_folder(python) / ACTIVE_JOURNAL)
    snapshot.saved_variables = saved_variables(snapshot.interpreter)
    snapshot.variables = {**snapshot.saved_variables, **snapshot.variables}
    if snapshot.interpreter.path:  # one that is too old gives none
        with _gap(snapshot, "the machine"):
            snapshot.host = read_host(snapshot.interpreter)
        _read_environment(snapshot)
    snapshot.driver = answer.result()
    if _may_need_compiling(snapshot):
        from rldoctor.diagnose.collect.toolchain import read_toolchain

        with _gap(snapshot, "the compilers"):
            snapshot.toolchain = read_toolchain(snapshot.interpreter)
    driver_hung = "hung" in (snapshot.driver.nvml, snapshot.driver.cuda)
    snapshot.live = live and not snapshot.interpreter.startup_fault and not driver_hung
    if snapshot.live:
        from rldoctor.diagnose.collect.live import examine_live

        examine_live(snapshot, variables=variables)
    return snapshot


@contextlib.contextmanager
def _gap(snapshot: Snapshot, what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, MalformedError) as error:
        snapshot.gaps.append(f"{what} could not be read: {error}")


def _ask_meanwhile(given: Driver | None) -> Future[Driver]:
    """Ask the driver on a daemon thread, where an executor's would keep Ctrl-C waiting for a driver that hangs."""
    answer: Future[Driver] = Future()

    def ask() -> None:
        try:
            answer.set_result(given or read_driver())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer


def _read_environment(snapshot: Snapshot) -> None:
    interpreter = snapshot.interpreter
    installed = read_distributions(interpreter, snapshot.gaps)
    snapshot.distributions = [package.facts for package in installed]
    snapshot.conda = read_conda(interpreter.prefix)
    snapshot.leftovers = integrity.find_leftovers(interpreter)
    snapshot.overlaps, shared = integrity.find_overlaps(installed)
    natives = Natives(interpreter, installed, snapshot.variables)
    linkages = []
    with _gap(snapshot, "the frameworks' build information"):
        linkages = read_builds(installed, natives, snapshot.overlaps)
    snapshot.builds = [linkage.build for linkage in linkages]
    for package in installed:
        facts = package.facts
        with _gap(snapshot, f"the files of {facts}"):
            facts.damage = integrity.find_damage(package, shared)
            facts.protobuf_needs, facts.protobuf_evidence = built_against.protobuf_needs(package)
            if package.binaries and interpreter.platform != "darwin":
                _read_binaries(snapshot, package, natives, _linkage_held_by(package, linkages))
        if facts.name in _ROM_FOLDERS:
            names = names_in(package.path(_ROM_FOLDERS[facts.name]))
            snapshot.atari_roms[facts.name] = sum(name.endswith(".bin") for name in names)
    _read_extensions(snapshot, installed, natives, linkages)
    with _gap(snapshot, "the working folder"):
        snapshot.shadows = find_shadows(interpreter, installed, snapshot.variables)


def _linkage_held_by(installed: Installed, linkages: list[Linkage]) -> Linkage | None:
    for linkage in linkages:
        if linkage.holder is installed.facts:
            return linkage
    return None


def _read_binaries(snapshot: Snapshot, installed: Installed, natives: Natives, linkage: Linkage | None) -> None:
    facts = installed.facts
    process = natives.process()
    extensions, foreign = natives.extensions(installed)
    facts.foreign_extensions = foreign[:3]
    if linkage:
        cuda_libraries.preload(linkage, natives, process)
    snapshot.load_faults += natives.load_faults(installed, extensions, process)
    if linkage:
        versions = _undisputed_versions(snapshot)
        snapshot.load_faults += cuda_libraries.trace_libraries(linkage, natives, process, versions)
    if facts.name != "numpy":
        # torch and others keep their Python bindings in a library that a thin extension module links to.
        bindings = []
        for path in process.links:
            if natives.owners.get(path) == facts.name and "python" in os.path.basename(path):
                bindings.append(path)
        images = map(natives.image, [*bindings, *map(installed.path, extensions)])
        facts.numpy_abi, facts.numpy_evidence = built_against.numpy_abi([image for image in images if image])


def _undisputed_versions(snapshot: Snapshot) -> dict[str, str]:
    """Return the version of each distribution that is in no overlap."""
    disputed = set()
    for overlap in snapshot.overlaps:
        disputed.update(overlap.names)
    return {facts.name: facts.version for facts in snapshot.distributions if facts.name not in disputed}


def _torch_linkage(linkages: list[Linkage]) -> Linkage | None:
    for linkage in linkages:
        if linkage.build.framework == "torch":
            return linkage
    return None


def _read_extensions(snapshot: Snapshot, installed: list[Installed], natives: Natives, linkages: list[Linkage]) -> None:
    torch = _torch_linkage(linkages)
    if not torch or snapshot.interpreter.platform == "darwin":
        return

    def can_find(library: str) -> bool:
        return bool(natives.own_copy(library) or natives.process().open(library, None))

    libraries = TorchLibraries(torch.holder, torch.build, natives.image, can_find)
    for package in installed:
        if not package.binaries or package.facts is torch.holder:
            continue
        with _gap(snapshot, f"the files of {package.facts}"):
            # This matches a requirement of torch itself that has no marker.
            declares_torch = any(re.match(r"torch(?![\w.-])[^;]*$", line) for line in package.facts.requires)
            if declares_torch or package.facts.name in COMPANIONS:
                binaries = package.binaries
            else:
                # One that does not declare torch is known by its extension modules, which have been read already.
                binaries, _ = natives.extensions(package)
            if extension := libraries.read(package, binaries):
                snapshot.extensions.append(extension)
                torch.build.cxx11_abi = libraries.cxx11_abi


def _may_need_compiling(snapshot: Snapshot) -> bool:
    torch = snapshot.build_of("torch")
    if not torch or snapshot.interpreter.platform != "linux":
        return False
    versions = snapshot.versions
    for name in versions:
        facts = facts_of(name)
        if facts and facts.compiles_at_run_time:
            return True
    cards = [gpu.sm for gpu in snapshot.driver.gpus if gpu.sm]
    return any(misfit(extension, versions[extension.distribution], torch, cards) for extension in snapshot.extensions)
