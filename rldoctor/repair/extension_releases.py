"""Choosing a release of a torch extension by its binaries, since its metadata accepts nearly any torch."""

import glob
import os
import tempfile
from dataclasses import replace

from rldoctor.base.system.debug import debug
from rldoctor.base.text.wording import listed
from rldoctor.diagnose.collect.distributions import read_distribution
from rldoctor.diagnose.collect.extensions import TorchLibraries
from rldoctor.diagnose.collect.native import Natives
from rldoctor.hardware.frameworks.extensions import misfit
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import ConflictError
from rldoctor.model.findings import Remedy
from rldoctor.model.requirements import normalised, parsed
from rldoctor.model.snapshot import Build, Snapshot
from rldoctor.repair.least_change import LeastChange

MOST_RELEASES = 25


def resolve_remedy(snapshot: Snapshot, remedy: Remedy) -> dict[str, str | None]:
    """Resolve the remedy. Where it asks for any other release of an extension, pass over those that do not fit."""
    torch = snapshot.build_of("torch")
    sought = _sought_extensions(snapshot, remedy)
    for tried in range(MOST_RELEASES):
        try:
            versions = LeastChange(snapshot, remedy, wheels_only=bool(sought)).resolve()
        except ConflictError:
            if tried:
                break
            raise
        if not torch or torch.distribution in versions:  # there is nothing yet to hold them against
            return versions
        misfits = []
        for name in sorted(sought):
            version = versions.get(name)
            if version and not _fits(name, version, torch, snapshot):
                misfits.append(f"{name}!={version}")
        if not misfits:
            return versions
        remedy = replace(remedy, require=(*remedy.require, *misfits))
    raise ConflictError(f"No wheel of {listed(sorted(sought))} that was tried fits {torch}.")


def _sought_extensions(snapshot: Snapshot, remedy: Remedy) -> set[str]:
    """Give the installed extensions of which the remedy only rules releases out, with `!=`."""
    names = set()
    for text in remedy.require:
        need = parsed(text)
        if need and {clause.operator for clause in need.specifier} == {"!="}:
            names.add(normalised(need.name))
    return names & {extension.distribution for extension in snapshot.extensions}


def _fits(name: str, version: str, torch: Build, snapshot: Snapshot) -> bool:
    """Say whether that release fits the installed torch and the cards.

    Its wheel is unpacked into a scratch folder and read. None of its code is run.
    """
    python = snapshot.interpreter
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        arguments = ["--no-deps", "--only-binary=:all:", f"--target={folder}", f"--python={python.executable}"]
        run_uv(["pip", "install", *arguments, "--", f"{name}=={version}"], prefix=python.prefix)
        candidate = read_distribution(glob.glob(os.path.join(glob.escape(folder), "*.dist-info"))[0])
        installed = next(dist for dist in snapshot.distributions if dist.name == torch.distribution)
        libraries = TorchLibraries(installed, torch, Natives(python, [], {}).image, can_find=lambda library: False)
        extension = libraries.read(candidate, candidate.binaries)
    cards = [gpu.sm for gpu in snapshot.driver.gpus if gpu.sm]
    if not extension:
        debug(f"{name} {version} has no compiled part")
        return False
    fault = misfit(extension, version, torch, cards)
    if fault:
        debug(f"{name} {version} {fault.reason}")
        return False
    debug(f"{name} {version} fits {torch}")
    return True
