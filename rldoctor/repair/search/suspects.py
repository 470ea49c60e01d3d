"""Ranking the installed packages by how likely each is to be the cause of a failure."""

from collections.abc import Collection

from rldoctor.model.failure import Frame
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import normalised
from rldoctor.readers.failures.blame import Blame


def rank_suspects(blame: Blame, packages: Packages, imported: Collection[str] = ()) -> list[str]:
    """List the suspects, likeliest first. A package that nothing ties to the failure is left out."""
    failure = blame.failure
    named = _named_in(failure.summary, packages)
    frames = list(reversed(failure.frames))  # innermost first
    package_frames = [frame for frame in frames if frame.origin == "package"]

    ranked = [blame.callee] if blame.callee else []
    ranked += _familiar_first(_imports_of(package_frames[:1]), packages)
    ranked += failure.distributions
    ranked += named
    ranked += _familiar_first(_imports_of(frames), packages)
    ranked += _familiar_first(sorted(imported), packages)
    suspects = [name for name in dict.fromkeys(ranked) if name in packages.by_name]
    if blame.callee and _was_importing(blame):
        # The program has handed the failing packages nothing yet, so its other libraries can hardly bear on it.
        related = {*named, *_imports_of(package_frames)}
        for name in [blame.callee, *failure.distributions]:
            related |= packages.closure(name)
        suspects.sort(key=lambda name: name not in related)
    return suspects


def _named_in(summary: str, packages: Packages) -> list[str]:
    """List the packages that have a module whose name is a word of the summary."""
    words = set(normalised(summary).replace("'", " ").split())
    named = []
    for distribution in packages.by_name.values():
        if any(normalised(module) in words for module in distribution.modules):
            named.append(distribution.name)
    return named


def _imports_of(frames: list[Frame]) -> list[str]:
    names: list[str] = []
    for frame in frames:
        names += frame.imports
    return names


def _familiar_first(names: Collection[str], packages: Packages) -> list[str]:
    """List the installed packages among these, with the known libraries first."""
    present = [packages.by_name[name] for name in names if name in packages.by_name]
    present.sort(key=lambda distribution: packages.library(distribution) is None)
    return [distribution.name for distribution in present]


def _was_importing(blame: Blame) -> bool:
    """Return whether the user's last line that ran was an import, and it failed there."""
    own_lines = [frame.code for frame in blame.failure.frames if frame.origin == "user"]
    return bool(blame.failure.exception and own_lines and own_lines[-1].startswith(("import ", "from ")))


def libraries_in_use(blame: Blame, packages: Packages) -> list[str]:
    """List those of the failure's libraries that are installed."""
    return [name for name in blame.failure.libraries_in_use if name in packages.by_name]
