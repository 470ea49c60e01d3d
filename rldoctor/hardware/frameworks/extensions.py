"""Packages whose compiled code is linked to torch: whether one fits the installed torch, and which release would."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rldoctor.base.text.wording import listed
from rldoctor.hardware.catalogue import runs_on
from rldoctor.hardware.frameworks import cudnn
from rldoctor.hardware.frameworks.reading import minor_release
from rldoctor.matrices.lookup import numbers
from rldoctor.matrices.tables import ExtensionFacts, ExtensionRelease, table
from rldoctor.model.requirements import allows, covers
from rldoctor.model.snapshot import Build, Extension, Interpreter


@dataclass(frozen=True)
class Misfit:
    kind: Literal["symbols", "libraries", "cuda", "kernels"]
    reason: str  # what follows the package's name in a sentence

    @property
    def stops_loading(self) -> bool:
        return self.kind in ("symbols", "libraries")


def facts_of(distribution: str) -> ExtensionFacts | None:
    for row in table(ExtensionFacts):
        if row.distribution == distribution:
            return row
    return None


def misfit(extension: Extension, version: str, torch: Build, cards: Iterable[int]) -> Misfit | None:
    """Say why that release's binaries cannot work with this torch on these cards, if they cannot."""
    if extension.missing_libraries:
        other = "another CUDA" if torch.cuda else "a CUDA build of torch"
        return Misfit("libraries", f"was compiled for {other}, and needs {listed(extension.missing_libraries)}")
    if extension.missing_symbols:
        other = "a torch with the other C++ ABI" if _has_other_abi(extension, torch) else "another release of torch"
        return Misfit("symbols", f"was compiled for {other}")
    if extension.cuda and torch.cuda and not _has_cuda(extension, version, torch.cuda):
        return Misfit("cuda", f"was compiled for CUDA {listed(extension.cuda, 12)} only")
    if extension.kernels:
        for sm in cards:
            if not runs_on(extension.kernels, sm):
                return Misfit("kernels", f"has kernels for {' '.join(extension.kernels)}, and the card is sm_{sm}")
    return None


def _has_other_abi(extension: Extension, torch: Build) -> bool:
    """Tell whether the missing symbols belong to the C++ ABI that torch was not built with.

    A mangled name spells std::string with `__cxx11` under the new ABI, and as `Ss` under the old.
    """
    if torch.cxx11_abi is None:
        return False
    if torch.cxx11_abi:
        return any("ESs" in symbol or "KSs" in symbol for symbol in extension.missing_symbols)
    return any("__cxx11" in symbol for symbol in extension.missing_symbols)


def _has_cuda(extension: Extension, version: str, cuda: str) -> bool:
    facts = facts_of(extension.distribution)
    if facts and facts.exact_cuda and covers(facts.exact_cuda, version):
        return minor_release(cuda) in extension.cuda
    return cudnn.major(cuda) in map(cudnn.major, extension.cuda)


def known_release(distribution: str, installed: str, torch: Build, python: Interpreter) -> str | None:
    """Give the requirement for the nearest release, or wheel, that the table lists for this torch and Python."""
    cuda = {cudnn.major(torch.cuda), minor_release(torch.cuda or "")}
    rows = []
    for release in table(ExtensionRelease):
        if release.distribution != distribution:
            continue
        if not allows(release.torch, torch.version) or not allows(release.python, python.version):
            continue
        if release.cuda and not cuda.intersection(release.cuda):
            continue
        if release.wheel or release.version != installed:
            rows.append(release)
    # Take the first that is no downgrade, or else the first of all.
    row = min(rows, key=lambda row: numbers(row.version) < numbers(installed), default=None)
    if not row or python.platform != "linux" or python.linux_on_arm:  # the table is of wheels for x86-64
        return None
    if not row.wheel:
        return f"{distribution}=={row.version}"
    url = row.wheel.format(
        version=row.version,
        cuda=cudnn.major(torch.cuda),
        torch=minor_release(torch.version),
        abi="TRUE" if torch.cxx11_abi else "FALSE",
        python="cp" + python.minor.replace(".", ""),
    )
    return f"{distribution} @ {url}"
