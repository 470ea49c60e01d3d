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
    torch = next((each for each in snapshot.builds if each.framework == "torch"), None)
    needs = [need for need in map(parsed, remedy.require) if need and {c.operator for c in need.specifier} == {"!="}]
    sought = {normalised(need.name) for need in needs} & {each.distribution for each in snapshot.extensions}
    for tried in range(MOST_RELEASES):
        try:
            versions = LeastChange(snapshot, remedy, wheels_only=bool(sought)).resolve()
        except ConflictError:
            if tried:
                break
            raise
        if not torch or torch.distribution in versions:  # there is nothing yet to hold them against
            return versions
        misfits = [
            f"{name}!={version}"
            for name in sorted(sought)
            if (version := versions.get(name)) and not _fits(name, version, torch, snapshot)
        ]
        if not misfits:
            return versions
        remedy = replace(remedy, require=(*remedy.require, *misfits))
    raise ConflictError(f"No wheel of {listed(sorted(sought))} that was tried fits {torch}.")


def _fits(name: str, version: str, torch: Build, snapshot: Snapshot) -> bool:
    """Unpack that release's wheel into a scratch folder and read it. None of its code is run."""
    python = snapshot.interpreter
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        arguments = ["--no-deps", "--only-binary=:all:", f"--target={folder}", f"--python={python.executable}"]
        run_uv(["pip", "install", *arguments, "--", f"{name}=={version}"], prefix=python.prefix)
        candidate = read_distribution(glob.glob(os.path.join(glob.escape(folder), "*.dist-info"))[0])
        installed = next(each for each in snapshot.distributions if each.name == torch.distribution)
        libraries = TorchLibraries(installed, torch, Natives(python, [], {}).image, can_find=lambda library: False)
        extension = libraries.read(candidate, candidate.binaries)
    cards = [gpu.sm for gpu in snapshot.driver.gpus if gpu.sm]
    fault = misfit(extension, version, torch, cards) if extension else None
    debug(f"{name} {version} {fault.reason if fault else f'fits {torch}' if extension else 'has no compiled part'}")
    return extension is not None and fault is None
