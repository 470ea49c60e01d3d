"""The operating system and the Python, from their names or from the paths in a traceback."""

import re

from rldoctor.readers.pasted.facts import Facts

# Linux comes first, since WSL calls itself Linux-5.15-microsoft.
_PLATFORM_NAMES = {
    "linux": r"linux|ubuntu|debian|centos|red ?hat|rhel|fedora|suse|rocky|manjaro|pop!_os|nixos|gentoo|wsl|colab",
    "darwin": r"darwin|mac ?os|os ?x",
    "win32": r"windows|\bwin ?(32|64|1[01])",
}
_PLATFORM_PATHS = {
    "win32": r"\b[A-Za-z]:\\\w",
    "darwin": r"(?<![\w:])/(Users|opt/homebrew)/",
    "linux": r"(?<![\w:])/(home|root|content|opt/conda|usr/lib)/|/dist-packages/",
}


def platform_named(text: str) -> str | None:
    for platform, pattern in _PLATFORM_NAMES.items():
        if re.search(pattern, text.lower()):
            return platform
    return None


def processor_named(text: str) -> str | None:
    found = re.search(r"x86_64|amd64|aarch64|arm64|ppc64le", text.lower())
    return found[0] if found else None


def read_paths(text: str) -> Facts:
    """Return the platform and the Python that a text's paths show. Paths count only where they all agree."""
    platforms = [name for name, pattern in _PLATFORM_PATHS.items() if re.search(pattern, text)]
    pythons = set(re.findall(r"/lib/python([23]\.\d{1,2})/(?:site|dist)-packages/", text))
    pythons |= {f"3.{minor}" for minor in re.findall(r"\\Python3(\d{1,2})\\", text)}
    facts = Facts()
    if len(platforms) == 1:
        facts.platform = platforms[0]
    if len(pythons) == 1:
        facts.python = pythons.pop()
    return facts
