"""Taking a snapshot: every reader, in order. One that fails leaves a gap, and the rest go on."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator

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


def take_snapshot(python: str, *, live: bool, driver: Driver | None = None) -> Snapshot:
    """`driver` is used in place of asking this machine's."""
    answers: list[Driver] = []
    asking = threading.Thread(target=lambda: answers.append(driver or read_driver()), daemon=True)
    asking.start()
    snapshot = Snapshot(describe(python), live, read_variables())
    snapshot.unfinished_repair = os.path.exists(journal_folder(python) / ACTIVE_JOURNAL)
    snapshot.saved_variables = saved_variables(snapshot.interpreter)
    snapshot.variables = {**snapshot.saved_variables, **snapshot.variables}
    if snapshot.interpreter.path:  # one that is too old gives none
        with _gap(snapshot, "the machine"):
            snapshot.host = read_host(snapshot.interpreter)
        _read_environment(snapshot)
    asking.join()
    snapshot.driver = answers[0]
    if _may_need_compiling(snapshot):
        from rldoctor.diagnose.collect.toolchain import read_toolchain

        with _gap(snapshot, "the compilers"):
            snapshot.toolchain = read_toolchain(snapshot.interpreter)
    snapshot.live = live and not snapshot.interpreter.startup_fault and "hung" not in (answers[0].nvml, answers[0].cuda)
    if snapshot.live:
        from rldoctor.diagnose.collect.live import examine_live

        examine_live(snapshot)
    return snapshot


@contextlib.contextmanager
def _gap(snapshot: Snapshot, what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, MalformedError) as error:
        snapshot.gaps.append(f"{what} could not be read: {error}")


def _read_environment(snapshot: Snapshot) -> None:
    interpreter = snapshot.interpreter
    installed = read_distributions(interpreter, snapshot.gaps)
    snapshot.distributions = [each.facts for each in installed]
    snapshot.conda = read_conda(interpreter.prefix)
    snapshot.leftovers = integrity.find_leftovers(interpreter)
    snapshot.overlaps, shared = integrity.find_overlaps(installed)
    natives, linkages = Natives(interpreter, installed, snapshot.variables), []
    with _gap(snapshot, "the frameworks' build information"):
        linkages = read_builds(installed, natives, snapshot.overlaps)
    snapshot.builds = [linkage.build for linkage in linkages]
    for each in installed:
        with _gap(snapshot, f"the files of {each.facts}"):
            each.facts.damage = integrity.find_damage(each, shared)
            each.facts.protobuf_needs, each.facts.protobuf_evidence = built_against.protobuf_needs(each)
            if each.binaries and interpreter.platform != "darwin":
                _read_binaries(snapshot, each, natives, next((k for k in linkages if k.holder is each.facts), None))
        if each.facts.name in _ROM_FOLDERS:
            names = names_in(each.path(_ROM_FOLDERS[each.facts.name]))
            snapshot.atari_roms[each.facts.name] = sum(name.endswith(".bin") for name in names)
    _read_extensions(snapshot, installed, natives, linkages)
    with _gap(snapshot, "the working folder"):
        snapshot.shadows = find_shadows(interpreter, installed, snapshot.variables)


def _read_binaries(snapshot: Snapshot, installed: Installed, natives: Natives, linkage: Linkage | None) -> None:
    facts, process = installed.facts, natives.process()
    extensions, foreign = natives.extensions(installed)
    facts.foreign_extensions = foreign[:3]
    if linkage:
        cuda_libraries.preload(linkage, natives, process)
    snapshot.load_faults += natives.load_faults(installed, extensions, process)
    if linkage:
        disputed = {name for overlap in snapshot.overlaps for name in overlap.names}
        versions = {each.name: each.version for each in snapshot.distributions if each.name not in disputed}
        snapshot.load_faults += cuda_libraries.trace_libraries(linkage, natives, process, versions)
    if facts.name != "numpy":
        # torch and others keep their Python bindings in a library that a thin extension module links to.
        bindings = [p for p in process.links if natives.owners.get(p) == facts.name and "python" in os.path.basename(p)]
        images = map(natives.image, [*bindings, *map(installed.path, extensions)])
        facts.numpy_abi, facts.numpy_evidence = built_against.numpy_abi([image for image in images if image])


def _read_extensions(snapshot: Snapshot, installed: list[Installed], natives: Natives, linkages: list[Linkage]) -> None:
    torch = next((each for each in linkages if each.build.framework == "torch"), None)
    if not torch or snapshot.interpreter.platform == "darwin":
        return

    def can_find(library: str) -> bool:
        return bool(natives.own_copy(library) or natives.process().open(library, None))

    libraries = TorchLibraries(torch.holder, torch.build, natives.image, can_find)
    for each in installed:
        if not each.binaries or each.facts is torch.holder:
            continue
        with _gap(snapshot, f"the files of {each.facts}"):
            # One that does not declare torch is known by its extension modules, which have been read already.
            declares_torch = any(re.match(r"torch(?![\w.-])[^;]*$", line) for line in each.facts.requires)
            binaries = each.binaries if declares_torch or each.facts.name in COMPANIONS else natives.extensions(each)[0]
            if extension := libraries.read(each, binaries):
                snapshot.extensions.append(extension)
                torch.build.cxx11_abi = libraries.cxx11_abi


def _may_need_compiling(snapshot: Snapshot) -> bool:
    torch = next((each for each in snapshot.builds if each.framework == "torch"), None)
    if not torch or snapshot.interpreter.platform != "linux":
        return False
    versions = snapshot.versions
    cards = [gpu.sm for gpu in snapshot.driver.gpus if gpu.sm]
    at_run_time = any(facts.compiles_at_run_time for facts in map(facts_of, versions) if facts)
    return at_run_time or any(misfit(each, versions[each.distribution], torch, cards) for each in snapshot.extensions)
