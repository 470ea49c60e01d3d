"""conda's packages, through micromamba, mamba or conda."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from rldoctor.installers.interface import Installer, Say, run_command
from rldoctor.model.snapshot import Snapshot


def find_conda() -> tuple[str, ...]:
    """Give the words that start one of them, or none. A user of pixi need not have any, but pixi can fetch one."""
    for name in (os.getenv("MAMBA_EXE"), os.getenv("CONDA_EXE"), "micromamba", "mamba", "conda"):
        path = shutil.which(name) if name else None
        if path:
            return (path,)
    pixi = shutil.which("pixi")
    return (pixi, "exec", "micromamba") if pixi else ()


@dataclass(frozen=True)
class Conda(Installer):
    snapshot: Snapshot
    specs: Sequence[str]
    program: tuple[str, ...] = ("conda",)

    @property
    def channels(self) -> list[str]:
        """The options that choose conda-forge if the environment was made from it. None leaves the user's own."""
        installed = self.snapshot.conda
        from_forge = sum(package.channel == "conda-forge" for package in installed)
        if from_forge <= len(installed) / 2:
            return []
        if from_forge < len(installed):
            return ["--channel", "conda-forge"]
        return ["--channel", "conda-forge", "--override-channels"]  # or Miniconda stops to ask about its own terms

    def commands(self) -> list[list[str]]:
        installed, prefix = self.snapshot.conda, self.snapshot.interpreter.prefix
        command = [*self.program, "install", "--yes", *(["--prefix", prefix] if prefix else []), *self.channels]
        # Two commands, since mamba's --force-reinstall holds everything that it is given at the installed version.
        present = {f"{package.name}=={package.version}" for package in installed}
        again = [spec for spec in self.specs if spec in present]
        changes = [spec for spec in self.specs if spec not in present]
        steps = [([*command, "--force-reinstall"], again), (command, changes)]
        return [[*start, *words] for start, words in steps if words]

    def download(self) -> None:
        for command in self.commands():
            run_command([*command, "--quiet", "--download-only"])

    def run(self, say: Say) -> None:
        for command in self.commands():
            say(f"running {os.path.basename(self.program[-1])}")
            run_command([*command, "--quiet"])
