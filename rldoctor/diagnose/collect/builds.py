"""What each installed framework was built for. The modules of `frameworks` know where each one says so."""

from collections.abc import Mapping

from rldoctor.diagnose.collect.distributions import Installed
from rldoctor.diagnose.collect.native import Natives
from rldoctor.hardware import frameworks
from rldoctor.hardware.binary import fatbin
from rldoctor.hardware.frameworks.base import Files, Linkage
from rldoctor.matrices.lookup import family
from rldoctor.model.snapshot import Overlap


class _Installation:
    def __init__(self, installed: list[Installed], natives: Natives, overlaps: list[Overlap]) -> None:
        overwritten = _overwritten(overlaps)
        # Where two stand in for each other, the one whose files are on disk is read.
        ranked = sorted(installed, key=lambda package: (package.facts.name in overwritten, not package.binaries))
        self.present: Mapping[str, Files] = {family(package.facts.name): package for package in reversed(ranked)}
        self.interpreter = natives.interpreter
        self._natives = natives

    def kernels(self, *binaries: str | None) -> list[str]:
        """Return the kernels of the first of these files that has any."""
        for path in binaries:
            if not path:
                continue
            image = self._natives.image(path)
            if not image:
                continue
            kernels = fatbin.kernels(image)
            if kernels:
                return kernels
        return []


def _overwritten(overlaps: list[Overlap]) -> set[str]:
    """Return the distributions that have fewer of the disputed files on disk than a rival has."""
    names = set()
    for overlap in overlaps:
        for name, count in zip(overlap.names, overlap.on_disk, strict=True):
            if count < max(overlap.on_disk):
                names.add(name)
    return names


def read_builds(installed: list[Installed], natives: Natives, overlaps: list[Overlap]) -> list[Linkage]:
    installation = _Installation(installed, natives, overlaps)
    linkages = []
    for name, framework in frameworks.BY_NAME.items():
        if name in installation.present:
            linkages.append(framework.read(installation))
    return linkages
