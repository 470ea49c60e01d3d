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
        overwritten = {
            name
            for overlap in overlaps
            for name, count in zip(overlap.names, overlap.on_disk, strict=True)
            if count < max(overlap.on_disk)
        }
        # Where two stand in for each other, the one whose files are on disk is read.
        ranked = sorted(installed, key=lambda each: (each.facts.name in overwritten, not each.binaries))
        self.present: Mapping[str, Files] = {family(each.facts.name): each for each in reversed(ranked)}
        self.interpreter, self._natives = natives.interpreter, natives

    def kernels(self, *binaries: str | None) -> list[str]:
        images = (self._natives.image(path) for path in binaries if path)
        return next(filter(None, (fatbin.kernels(image) for image in images if image)), [])


def read_builds(installed: list[Installed], natives: Natives, overlaps: list[Overlap]) -> list[Linkage]:
    installation = _Installation(installed, natives, overlaps)
    return [each.read(installation) for name, each in frameworks.BY_NAME.items() if name in installation.present]
