"""conda's packages, through micromamba, mamba or conda."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from rldoctor.installers.interface import Installer, Say, run_command
from rldoctor.model.snapshot import Snapshot


def find_conda() -> str | None:
    for name in (os.getenv("MAMBA_EXE"), os.getenv("CONDA_EXE"), "micromamba", "mamba", "conda"):
        path = shutil.which(name) if name else None
        if path:
            return path
    return None


@dataclass(frozen=True)
class Conda(Installer):
    snapshot: Snapshot
    specs: Sequence[str]
    program: str = "conda"

    def commands(self) -> list[list[str]]:
        """They use conda-forge if the environment was made from it, and otherwise the user's own channels."""
        installed, prefix = self.snapshot.conda, self.snapshot.interpreter.prefix
        command = [self.program, "install", "--yes", *(["--prefix", prefix] if prefix else [])]
        if sum(package.channel == "conda-forge" for package in installed) > len(installed) / 2:
            command += ["--channel", "conda-forge"]
            if all(package.channel == "conda-forge" for package in installed):
                command.append("--override-channels")  # or Miniconda stops to ask about its own channels' terms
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
            say(f"running {os.path.basename(self.program)}")
            run_command([*command, "--quiet"])
