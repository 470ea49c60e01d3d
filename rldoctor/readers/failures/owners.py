"""Telling whose code each frame of a failure is: a distribution's, the user's or Python's own."""

import re
from collections.abc import Iterable

from rldoctor.base.system.folders import is_within
from rldoctor.matrices import lookup
from rldoctor.model.failure import Failure, Frame
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Distribution

_IN_SITE = re.compile(r".*(?:site|dist)-packages[/\\]+(?:[^/\\]+\.egg[/\\]+)?(.+)")
_BEING_INSTALLED = re.compile(r".*[/\\]pip[-_](?:build|install)[-_]\w+[/\\]([^/\\]+?)(?:_[0-9a-f]{32})?[/\\].+")
_PYTHONS_OWN = re.compile(r"<frozen |<__array_function__|.*[/\\](lib[/\\]python\d\.\d+|Lib)[/\\]")
_COMPILED_SOURCE = (".pyx", ".pxi", ".pxd")  # Cython names these by their place in the package's source tree


def assign_owners(failure: Failure, distributions: Iterable[Distribution] = ()) -> Failure:
    """Fill in each frame's origin. With no distributions to go by, as for a pasted log, the paths alone decide."""
    installed = list(distributions)
    for frame in failure.frames:
        _assign(frame, installed)
    return failure


def provider_of(module: str, distributions: Iterable[Distribution]) -> Distribution | None:
    """Find the installed distribution that holds a module. Several may share a namespace, as in `google` or `orbax`."""
    top_level = module.partition(".")[0]
    sharing = [distribution for distribution in distributions if top_level in distribution.modules]
    listed = lookup.family(lookup.distribution_of(module) or "")
    words = normalised(module).split("-")

    def fit(distribution: Distribution) -> tuple[bool, int]:
        is_listed = lookup.family(distribution.name) == listed
        likeness = sum(1 if word in words else -1 for word in distribution.name.split("-"))
        return is_listed, likeness

    return max(sharing, key=fit, default=None)


def _assign(frame: Frame, installed: list[Distribution]) -> None:
    if source := _BEING_INSTALLED.fullmatch(frame.file):
        frame.origin = "package"
        frame.distribution = normalised(source[1])
        return
    relative = _path_in_package(frame.file, installed)
    if relative is None:
        frame.origin = "python" if _PYTHONS_OWN.match(frame.file) else "user"
        return
    frame.origin = "package"
    frame.module = re.sub(r"[/\\]+", ".", relative.rpartition(".")[0]).removesuffix(".__init__")
    if installed:
        provider = provider_of(frame.module, installed)
        frame.distribution = provider.name if provider else None
    else:
        frame.distribution = lookup.distribution_of(frame.module) or normalised(frame.module.partition(".")[0])


def _path_in_package(file: str, installed: list[Distribution]) -> str | None:
    if in_site := _IN_SITE.match(file):
        return in_site[1]
    if file.endswith(_COMPILED_SOURCE):
        return file
    folders = {dist.location for dist in installed if dist.location and not dist.editable}
    for folder in folders:
        if is_within(file, folder):
            return file[len(folder) + 1 :]
    return None
