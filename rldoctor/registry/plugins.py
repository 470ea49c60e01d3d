"""Other packages' rules and signatures, found through entry points.

An entry point in the group `rldoctor.plugins` names a module. Importing it declares its rules, and its optional
`SIGNATURES` lists the TOML files that hold its signatures.
"""

from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from rldoctor.base.errors import UsageError

GROUP = "rldoctor.plugins"


@cache
def load_plugins() -> list[ModuleType]:
    modules = []
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            modules.append(entry.load())
        except Exception as error:
            raise UsageError(f"the plug-in {entry.name} cannot be loaded: {error}") from error
    return modules


def plugin_signature_files() -> list[Path]:
    files = []
    for module in load_plugins():
        for file in getattr(module, "SIGNATURES", ()):
            files.append(Path(file))
    return files
