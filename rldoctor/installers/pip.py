"""Python's packages. A person is shown the environment's own pip, if it has one; we always run uv."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rldoctor.installers.interface import Installer, Say
from rldoctor.installers.resolver import Target
from rldoctor.installers.source_archives import with_old_tools
from rldoctor.installers.uv import Sources, run_uv


@dataclass(frozen=True)
class Pip(Installer):
    python: str
    has_pip: bool = False
    remove: Sequence[str] = ()
    exact: Sequence[str] = ()  # releases to put in place even if they are there, without what they need
    install: Sequence[str] = ()  # requirements, with what they need
    index: str | None = None  # one more than the user's own
    prefix: str = ""  # the environment whose pip.conf counts
    into: str | None = None  # an empty folder to lay the files out in, in place of the environment
    cached: bool = True

    def commands(self) -> list[list[str]]:
        index = ["--extra-index-url", self.index] if self.index else []
        if self.has_pip:
            return [[self.python, "-m", "pip", *each] for each in self._arguments(["-y"], index)]
        if index:  # left to itself, uv takes a package only from the first index that has any release of it
            index += ["--index-strategy", "unsafe-best-match"]
        target = ["--python", self.python]
        return [["uv", "pip", *each] for each in self._arguments(target, [*target, *index])]

    def run(self, say: Say) -> None:
        target = [f"--python={self.python}", *([] if self.cached else ["--no-cache"])]
        sources = Sources(indexes=(self.index,) if self.index else ())
        for arguments in self._arguments(target, target):
            install = partial(run_uv, ["pip", *arguments], prefix=self.prefix, sources=sources)
            with_old_tools(install, Target(self.python, self.prefix))

    def _arguments(self, to_remove: list[str], to_install: list[str]) -> list[list[str]]:
        install = ["install", *to_install, *([f"--prefix={self.into}"] if self.into else [])]
        steps = [
            (["uninstall", *to_remove], self.remove),
            ([*install, "--no-deps", *([] if self.into else ["--force-reinstall"])], self.exact),
            (install, self.install),
        ]
        return [[*start, *_as_operands(words)] for start, words in steps if words]


def _as_operands(words: Sequence[str]) -> Sequence[str]:
    """A name from an environment's metadata must never be taken for a flag."""
    return ["--", *words] if any(word.startswith("-") for word in words) else words
