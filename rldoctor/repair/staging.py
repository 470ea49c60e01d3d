"""Which files come into the environment, and which leave it. Nothing here changes the environment."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rldoctor.base.system.folders import is_within
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.collect.distributions import Installed, read_distribution, read_distributions
from rldoctor.diagnose.collect.integrity import find_damage
from rldoctor.diagnose.collect.native import DLL_HOOK, exposed_folders
from rldoctor.installers.pip import Pip
from rldoctor.installers.uv_errors import UvError
from rldoctor.installers.variables import VARIABLES_FILE, saved_variables, with_settings, write_variables
from rldoctor.model.findings import Remedy
from rldoctor.model.snapshot import Distribution, Interpreter
from rldoctor.repair.errors import RepairError
from rldoctor.repair.plan import Plan
from rldoctor.repair.recovery.files import canonical, exists, files_under, is_folder

# The header of a relocatable script. The group is all that comes before the quoted path to Python.
_WAY_TO_PYTHON = re.compile(rb"""\A(#!/bin/sh\n'''exec' "\$\(dirname [^\n]*?\)"/)'[^\n]*'(?= "\$0" "\$@")""")
_HOOK = (
    "import os; (lambda folders: (os.environ.update(PATH=os.pathsep.join(folders + [os.environ.get('PATH', '')])), "
    "[os.add_dll_directory(f) for f in folders if hasattr(os, 'add_dll_directory') and os.path.isdir(f)]))({!a})\n"
)


def stage(pip: Pip, remedy: Remedy, interpreter: Interpreter, folder: str) -> dict[str, str]:
    """Download and unpack all that pip is to install, and give the staged file for each path in the environment."""
    _unpack(pip, folder)
    if _is_damaged(folder):  # uv links environments to its cache, so a file cut short in one is cut short in both
        _unpack(replace(pip, cached=False), folder)
    incoming = {}
    for path in files_under(folder):
        is_lock = os.path.basename(path) == ".lock" and os.path.dirname(path) == folder
        if not is_lock:
            incoming[_destination(os.path.relpath(path, folder), interpreter)] = path
    for target, path in incoming.items():
        if os.path.dirname(target) == interpreter.scripts:
            _point_at_interpreter(Path(path), interpreter)
    if remedy.expose:
        hook = _write_hook(remedy.expose, interpreter, incoming, folder)
        incoming[os.path.join(interpreter.site[0], DLL_HOOK)] = hook
    if remedy.variables:
        write_variables(Path(folder, VARIABLES_FILE), with_settings(saved_variables(interpreter), remedy.variables))
        incoming[os.path.join(interpreter.site[0], VARIABLES_FILE)] = os.path.join(folder, VARIABLES_FILE)
    inside = _Boundary(interpreter)
    for path in incoming:
        if is_within(path, interpreter.site[0]) and not inside.holds(path):
            raise RepairError(f"{os.path.dirname(path)} is a link out of the environment, and would be written to")
    return incoming


def _unpack(pip: Pip, folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    try:
        replace(pip, remove=(), into=folder).run(say=lambda text: None)
    except UvError as error:
        raise RepairError(f"the download failed: {error.reason}") from error


def _point_at_interpreter(script: Path, interpreter: Interpreter) -> None:
    """Correct a staged script's path to Python.

    In a relocatable venv, a script finds Python by a path from its own folder, which uv counts from the stage.
    """
    if _WAY_TO_PYTHON.match(peek(script, 2000).encode()):
        way = os.fsencode(shlex.quote(os.path.relpath(interpreter.executable, interpreter.scripts)))
        script.write_bytes(_WAY_TO_PYTHON.sub(lambda header: header[1] + way, script.read_bytes()))


def _is_damaged(folder: str) -> bool:
    found = [*Path(folder).glob("*/site-packages/*.dist-info"), *Path(folder).glob("*/*/site-packages/*.dist-info")]
    for metadata in found:
        damage = find_damage(read_distribution(str(metadata)), set())
        if damage and (damage.truncated or damage.missing):
            return True
    return False


def _destination(relative: str, interpreter: Interpreter) -> str:
    parts = relative.removeprefix(f"local{os.sep}").split(os.sep)  # Debian's own Python has a `local` level
    for index, part in enumerate(parts[:3]):
        if part in ("site-packages", "dist-packages"):
            return os.path.join(interpreter.site[0], *parts[index + 1 :])
    if parts[0] in ("bin", "Scripts"):
        return os.path.join(interpreter.scripts, *parts[1:])
    return os.path.join(interpreter.data, *parts)


def _write_hook(expose: Sequence[str], interpreter: Interpreter, incoming: dict[str, str], folder: str) -> str:
    """Write a .pth file that puts folders ahead of PATH for this environment alone, however its Python is started."""
    site = Path(interpreter.site[0])
    files = [*incoming, *map(str, site.glob("nvidia/*/bin/*"))]
    with_dlls = {os.path.dirname(file) for file in files if file.endswith(".dll")}
    patterns = [re.escape(pattern).replace(r"\*", r"[^\\]+") for pattern in expose]  # * stays within one name
    folders = []
    for candidate in sorted(with_dlls):
        if any(re.fullmatch(pattern, candidate, re.IGNORECASE) for pattern in patterns):
            folders.append(candidate)
    folders += [pattern for pattern in expose if "*" not in pattern]
    folders += exposed_folders(interpreter)
    path = os.path.join(folder, DLL_HOOK)
    Path(path).write_text("# Written by rldoctor fix.\n" + _HOOK.format(list(dict.fromkeys(folders))), encoding="ascii")
    return path


def outgoing(plan: Plan, interpreter: Interpreter) -> list[str]:
    """List the files that the plan takes out of the environment."""
    changing = {change.name: change for change in plan.changes}

    def leaves(dist: Distribution) -> bool:
        """Say whether its files are ours to remove. conda removes its own, but not those that pip laid over them."""
        if dist.name not in changing:
            return False
        return not changing[dist.name].conda_spec or dist.installer in ("pip", "uv")

    strays: list[str] = []
    for stray in plan.remedy.delete:
        strays.extend(_expanded(stray))
    return list(dict.fromkeys([*files_of(leaves, interpreter), *_movable(strays, interpreter)]))


def files_of(chosen: Callable[[Distribution], bool], interpreter: Interpreter) -> list[str]:
    """List the files of the chosen distributions, less those that another also claims."""
    ours = list(_installed_here(interpreter))
    leaving = [installed for installed in ours if chosen(installed.facts)]
    modules: set[str] = set()
    for installed in leaving:
        modules.update(installed.facts.modules)
    sharing = [other for other in ours if other not in leaving and modules & set(other.facts.modules)]
    claimed = set()
    for other in sharing:
        for entry in other.files:
            claimed.add(other.path(entry.path))
    paths = []
    for installed in leaving:
        for path in _owned(installed, shared=bool(sharing)):
            if path not in claimed:
                paths.append(path)
    return _movable(paths, interpreter)


def _movable(paths: list[str], interpreter: Interpreter) -> list[str]:
    inside = _Boundary(interpreter)
    return [path for path in dict.fromkeys(paths) if inside.holds(path) and exists(path) and not is_folder(path)]


def _installed_here(interpreter: Interpreter) -> Iterator[Installed]:
    """Give the distributions in the environment's own site folders.

    Their folder is spelled as incoming files spell it, so that no file enters the journal twice.
    """
    spellings = {canonical(folder): folder for folder in reversed(interpreter.site)}
    for installed in read_distributions(interpreter, []):
        folder = spellings.get(canonical(installed.facts.location))
        if folder:
            metadata = os.path.join(folder, os.path.basename(installed.facts.metadata))
            yield Installed(replace(installed.facts, location=folder, metadata=metadata), installed.files)


def _owned(installed: Installed, *, shared: bool) -> Iterator[str]:
    for entry in installed.files:
        yield installed.path(entry.path)
    yield from _expanded(installed.facts.metadata)
    if not installed.files and not shared:  # it kept no list of its files
        for module in filter(str.isidentifier, installed.facts.modules):
            yield from _expanded(installed.path(module))
            yield installed.path(f"{module}.py")


def _expanded(path: str) -> Iterator[str]:
    if is_folder(path):
        return files_under(path)
    return iter([path])


class _Boundary:
    """Keeps a RECORD from reaching outside the environment, by `..` or through a link, or taking its interpreter."""

    def __init__(self, interpreter: Interpreter) -> None:
        own = interpreter.scripts if interpreter.kind == "system" else interpreter.prefix
        self._roots = [os.path.realpath(folder) for folder in [own, *interpreter.site]]
        self._vital = {interpreter.executable, os.path.join(interpreter.prefix, "pyvenv.cfg")}
        self._folders: dict[str, bool] = {}

    def holds(self, path: str) -> bool:
        folder = os.path.dirname(path)
        if folder not in self._folders:
            self._folders[folder] = any(is_within(os.path.realpath(folder), root) for root in self._roots)
        return self._folders[folder] and path not in self._vital
