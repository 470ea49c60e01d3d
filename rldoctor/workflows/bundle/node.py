"""The machine that a bundle is built for."""

import platform
import re
import sys
from dataclasses import dataclass

from rldoctor.base.errors import UsageError

_OLDEST_MINOR = 10  # the node's Python runs rldoctor itself
_SYSTEMS = {"linux": "linux", "darwin": "darwin", "macos": "darwin", "windows": "win32", "win32": "win32"}
_PROCESSORS = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_NAME = re.compile(r"(?P<system>[a-z0-9]+)(-(?P<processor>[a-z0-9_]+?))?(?P<old_glibc>-glibc2\.17)?")
_CHOICES = "linux-x86_64, linux-aarch64, linux-x86_64-glibc2.17, windows or macos"


@dataclass(frozen=True)
class Node:
    python: str  # such as 3.11
    system: str  # as sys.platform
    processor: str
    glibc: str | None

    @property
    def uv_platform(self) -> str:
        if self.glibc:
            return f"{self.processor}-manylinux_{self.glibc.replace('.', '_')}"
        if self.system == "win32":
            return f"{self.processor}-pc-windows-msvc"
        return f"{self.processor}-apple-darwin"

    def __str__(self) -> str:
        system = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}[self.system]
        return f"Python {self.python} on {system} {self.processor}"


def describe_node(python_version: str | None, platform_name: str | None) -> Node:
    """Return the node that the flags describe. What is left unsaid is taken from this machine."""
    version = re.fullmatch(r"3\.(\d{1,2})(\.\d+)?", python_version or f"3.{sys.version_info.minor}")
    if not version:
        raise UsageError(f"{python_version!r} is not a Python version such as 3.11")
    if int(version[1]) < _OLDEST_MINOR:
        raise UsageError(f"a bundle needs Python 3.{_OLDEST_MINOR} or later on the node, since that runs rldoctor too")
    name = platform_name or f"{sys.platform}-{platform.machine()}"
    parts = _NAME.fullmatch(name.lower())
    if not parts or parts["system"] not in _SYSTEMS or (parts["processor"] or "x86_64") not in _PROCESSORS:
        raise UsageError(f"unknown platform {name!r}; choose from {_CHOICES}")
    system = _SYSTEMS[parts["system"]]
    usual_processor = "arm64" if system == "darwin" else "x86_64"
    processor = _PROCESSORS[parts["processor"] or usual_processor]
    glibc = None
    if system == "linux":
        glibc = "2.17" if parts["old_glibc"] else "2.28"
    return Node(f"3.{version[1]}", system, processor, glibc)
