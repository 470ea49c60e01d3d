"""The system's packages. Installing them is the one step that undo can't take back."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rldoctor.base.system import processes
from rldoctor.base.system.folders import names_in
from rldoctor.base.system.processes import shell_line
from rldoctor.installers.interface import Installer, InstallerError, Say, last_words

SYSTEM_INSTALL = {
    "apt": ["apt-get", "install", "-y", "--no-install-recommends"],
    "dnf": ["dnf", "install", "-y"],
    "apk": ["apk", "add"],
    "pacman": ["pacman", "-S", "--needed", "--noconfirm"],
    "zypper": ["zypper", "--non-interactive", "install"],
}
_ZYPPER_SKIPPED_A_SOURCE = 106


def needs_sudo() -> bool:
    return sys.platform != "win32" and os.geteuid() != 0


@dataclass(frozen=True)
class System(Installer):
    manager: str
    packages: Sequence[str]
    sudo: bool = False

    def commands(self) -> list[list[str]]:
        """Images come without apt's lists, so those are fetched first."""
        if not self.packages:
            return []
        refresh = [["apt-get", "update"]] if self.manager == "apt" else []
        commands = [*refresh, [*SYSTEM_INSTALL[self.manager], *self.packages]]
        return [["sudo", *command] for command in commands] if self.sudo else commands

    def run(self, say: Say) -> None:
        if not self.packages:
            return
        *refreshes, install = self.commands()
        if self.sudo and not shutil.which("sudo"):
            raise InstallerError(f"this needs root, and there is no sudo: {shell_line(install[1:])}")
        # Refreshing pacman's lists without upgrading the whole system can break it.
        if self.manager == "pacman" and not names_in("/var/lib/pacman/sync"):
            raise InstallerError("pacman has no package lists yet; run `pacman -Syu` first")
        for command in refreshes:
            _run_on_our_terminal(command, say)  # one dead source fails it, and may not matter
        if self.manager == "apt":
            install = replace(self, packages=list(map(current_apt_name, self.packages))).commands()[-1]
        done = _run_on_our_terminal(install, say)
        if done.returncode and (self.manager, done.returncode) != ("zypper", _ZYPPER_SKIPPED_A_SOURCE):
            said = last_words(done.stderr.decode(errors="replace"))
            raise InstallerError(f"{SYSTEM_INSTALL[self.manager][0]} exited with status {done.returncode}: {said}")


def current_apt_name(package: str, options: Sequence[str] = ()) -> str:
    """Ubuntu 24.04 and Debian 13 added t64 to many names. The old one fails where two packages provide it."""
    renamed = f"{package}t64"
    shown = processes.run(["apt-cache", *options, "show", renamed], timeout=60).stdout
    return renamed if f"Package: {renamed}\n" in shown else package


def _run_on_our_terminal(command: list[str], say: Say) -> "subprocess.CompletedProcess[bytes]":
    """There sudo can ask for a password."""
    if command[0] == "sudo" and not os.isatty(0):
        command = ["sudo", "--non-interactive", *command[1:]]
    say(f"running {shell_line(command)}")
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=env, check=False)
