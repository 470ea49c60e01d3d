"""Ranking the installed packages by how likely each is to be the cause of a failure."""

from collections.abc import Collection

from rldoctor.model.packages import Packages
from rldoctor.model.requirements import normalised
from rldoctor.readers.failures.blame import Blame


def rank_suspects(blame: Blame, packages: Packages, imported: Collection[str] = ()) -> list[str]:
    """The likeliest first. A package that nothing ties to the failure is left out."""
    failure = blame.failure
    words = set(normalised(failure.summary).replace("'", " ").split())
    named = [each.name for each in packages.by_name.values() if words & set(map(normalised, each.modules))]
    package_frames = [frame for frame in reversed(failure.frames) if frame.origin == "package"]
    nearest = [name for frame in package_frames[:1] for name in frame.imports]
    further = [name for frame in reversed(failure.frames) for name in frame.imports]

    def familiar_first(names: Collection[str]) -> list[str]:
        present = [packages.by_name[name] for name in names if name in packages.by_name]
        return [each.name for each in sorted(present, key=lambda each: packages.library(each) is None)]

    ranked = [
        *filter(None, [blame.callee]),
        *familiar_first(nearest),
        *failure.distributions,
        *named,
        *familiar_first(further),
        *familiar_first(sorted(imported)),
    ]
    suspects = [name for name in dict.fromkeys(ranked) if name in packages.by_name]
    if blame.callee and _was_importing(blame):
        # The program has handed the failing packages nothing yet, so its other libraries can hardly bear on it.
        related = {*named, *(name for frame in package_frames for name in frame.imports)}
        for name in [blame.callee, *failure.distributions]:
            related |= packages.closure(name)
        suspects.sort(key=lambda name: name not in related)
    return suspects


def _was_importing(blame: Blame) -> bool:
    """Whether the last line of the user's that ran was an import, and it raised. A crash can have any cause."""
    own_lines = [frame.code for frame in blame.failure.frames if frame.origin == "user"]
    return bool(blame.failure.exception and own_lines and own_lines[-1].startswith(("import ", "from ")))


def libraries_in_use(blame: Blame, packages: Packages) -> list[str]:
    """Those of the failure's libraries that are installed."""
    return [name for name in blame.failure.libraries_in_use if name in packages.by_name]
