"""A remedy as the commands that a person could type."""

import os
from dataclasses import replace

from rldoctor.base.system.processes import shell_line
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.requirements import is_valid_name
from rldoctor.model.snapshot import Snapshot

SYSTEM_INSTALL = {
    "apt": ["apt-get", "install", "-y", "--no-install-recommends"],
    "dnf": ["dnf", "install", "-y"],
    "apk": ["apk", "add"],
    "pacman": ["pacman", "-S", "--needed", "--noconfirm"],
    "zypper": ["zypper", "--non-interactive", "install"],
}


def public_torch_index(variant: str) -> str:
    return f"https://download.pytorch.org/whl/{variant}"


def torch_index(variant: str) -> str:
    """The one to download from. RLDOCTOR_TORCH_INDEX names a mirror."""
    mirror = os.environ.get("RLDOCTOR_TORCH_INDEX")
    return f"{mirror.rstrip('/')}/{variant}" if mirror else public_torch_index(variant)


def extra_index(url: str, *, for_uv: bool) -> list[str]:
    """Left to itself, uv takes a package only from the first index that has any release of it."""
    return ["--extra-index-url", url, *(["--index-strategy", "unsafe-best-match"] if for_uv else [])]


def with_commands(finding: Finding, snapshot: Snapshot) -> Finding:
    fix = finding.fix
    if not fix or fix.commands or not fix.automatic:
        return finding
    lines = (shell_line(each, windows=snapshot.interpreter.windows) for each in _commands(fix.remedies[0], snapshot))
    return replace(finding, fix=replace(fix, commands=tuple(lines)))


def _commands(remedy: Remedy, snapshot: Snapshot) -> list[list[str]]:
    versions = snapshot.versions
    pip = ["python", "-m", "pip"] if "pip" in versions or not snapshot.interpreter.path else ["uv", "pip"]
    again = [
        f"{name}=={versions[name]}"
        for name in remedy.reinstall
        if is_valid_name(name) and name in versions and not remedy.require
    ]
    index = extra_index(public_torch_index(remedy.torch_variant or ""), for_uv=pip[0] == "uv")
    steps = [
        (SYSTEM_INSTALL.get(snapshot.host.package_manager or "", []), remedy.system),
        (["Remove-Item", "-Recurse"] if snapshot.interpreter.windows else ["rm", "-r"], remedy.delete),
        ([*pip, "uninstall"], list(filter(is_valid_name, remedy.remove))),
        ([*pip, "install", "--force-reinstall", "--no-deps"], again),
        ([*pip, "install", *(index if remedy.torch_variant else [])], remedy.require),
        (["conda", "install"], remedy.conda),
    ]
    return [[*command, *words] for command, words in steps if command and words]
