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
            return [[self.python, "-m", "pip", *arguments] for arguments in self._arguments(["-y"], index)]
        if index:  # left to itself, uv takes a package only from the first index that has any release of it
            index += ["--index-strategy", "unsafe-best-match"]
        target = ["--python", self.python]
        return [["uv", "pip", *arguments] for arguments in self._arguments(target, [*target, *index])]

    def run(self, say: Say) -> None:
        target = [f"--python={self.python}"]
        if not self.cached:
            target.append("--no-cache")
        sources = Sources(indexes=(self.index,) if self.index else ())
        for arguments in self._arguments(target, target):
            install = partial(run_uv, ["pip", *arguments], prefix=self.prefix, sources=sources)
            with_old_tools(install, Target(self.python, self.prefix))

    def _arguments(self, to_remove: list[str], to_install: list[str]) -> list[list[str]]:
        """Give pip's arguments for each step that has work, given the options for removing and for installing."""
        install = ["install", *to_install]
        if self.into:
            install.append(f"--prefix={self.into}")
        install_exactly = [*install, "--no-deps"]
        if not self.into:
            install_exactly.append("--force-reinstall")
        steps = []
        if self.remove:
            steps.append(["uninstall", *to_remove, *_as_operands(self.remove)])
        if self.exact:
            steps.append([*install_exactly, *_as_operands(self.exact)])
        if self.install:
            steps.append([*install, *_as_operands(self.install)])
        return steps


def _as_operands(words: Sequence[str]) -> Sequence[str]:
    """Put `--` first if need be, since a name from an environment's metadata must never be taken for a flag."""
    if any(word.startswith("-") for word in words):
        return ["--", *words]
    return words
