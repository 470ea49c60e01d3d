"""Would each extension module load? Follows every dependency, so one run finds all that is missing."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from rldoctor.base.text.reading import peek
from rldoctor.diagnose.collect.distributions import Installed
from rldoctor.hardware.binary.elf import Elf, gnu_hash
from rldoctor.hardware.binary.image import Image, MalformedError
from rldoctor.hardware.binary.linux import LinuxOrder
from rldoctor.hardware.binary.loader import Found, Process, SearchOrder
from rldoctor.matrices.lookup import numbers
from rldoctor.model.snapshot import FaultKind, Interpreter, LoadFault

DLL_HOOK = "rldoctor-dlls.pth"
_TAGGED = re.compile(r"\.(cpython-\d+|cp\d+|abi3|pypy\d+)[^./]*\.(so|pyd)$")
_RUNTIME = re.compile(r"lib(c|m|dl|rt|util|pthread|z|gcc_s|stdc\+\+|gomp|python[\d.]+m?)\.so")


class Natives:
    """The compiled files of an environment, and a loader that sees what the target's would."""

    def __init__(self, interpreter: Interpreter, installed: list[Installed], variables: Mapping[str, str]) -> None:
        self.interpreter = interpreter
        self.order = _search_order(interpreter, variables)
        self.owners: dict[str, str] = {}
        self._copies: dict[str, list[str]] = defaultdict(list)
        for package in installed:
            for path in map(package.path, package.binaries):
                self.owners.setdefault(path, package.facts.name)
                self._copies[self.order.key(os.path.basename(path))].append(path)
        self._preload = re.findall(r"[^:\s]+", variables.get("LD_PRELOAD", ""))
        self._faults: dict[tuple[object, ...], list[LoadFault]] = {}

    def process(self) -> Process:
        process = Process(self.order)
        for name in self._preload:
            if "/" in name:
                process.load(name, "LD_PRELOAD")
            else:
                process.open(name, None)
        return process

    def image(self, path: str) -> Image | None:
        image = self.order.image(path)
        return image if isinstance(image, Image) else None

    def own_copy(self, name: str) -> str | None:
        """Find a file of that name in one of the environment's distributions."""
        for path in self._copies.get(self.order.key(name), []):
            if os.path.isfile(path):
                return path
        return None

    def extensions(self, installed: Installed) -> tuple[list[str], list[str]]:
        """Return its extension modules: those for this Python, and those that exist only for another."""
        ours = {}
        others = {}
        for path in installed.binaries:
            stem, dot, rest = os.path.basename(path).partition(".")
            key = (os.path.dirname(path), stem)
            if not _TAGGED.search(path):
                if rest in ("so", "pyd") and self._is_untagged_module(installed.path(path), stem, rest):
                    ours[key] = path
            elif dot + rest in self.interpreter.extension_suffixes:
                ours[key] = path
            else:
                others[key] = path
        if not ours:
            return [], list(others.values())
        present = [path for path in ours.values() if os.path.isfile(installed.path(path))]
        return present, []

    def _is_untagged_module(self, path: str, stem: str, ending: str) -> bool:
        """Tell an extension module whose name shows no Python from a plain library."""
        image = self.image(path)
        if not image:
            return False
        if ending == "pyd":
            return True
        return not stem.startswith("lib") and image.mentions(f"PyInit_{stem}")

    def load_faults(self, installed: Installed, extensions: list[str], process: Process) -> list[LoadFault]:
        """Return one fault for each thing wrong, named after a module that it stops."""
        faults: dict[tuple[str, str], LoadFault] = {}
        failing = set()
        for relative in extensions:
            for fault in self.faults_of(installed.path(relative), process):
                failing.add(relative)
                module = relative.partition(".")[0].replace("/", ".")
                key = (fault.kind, fault.library)
                essential = _package_imports(installed, relative)
                if key not in faults or (essential and not faults[key].essential):
                    faults[key] = replace(fault, distribution=installed.facts.name, module=module, essential=essential)
        for fault in faults.values():
            fault.essential |= len(failing) > len(extensions) / 2
        return list(faults.values())

    def faults_of(self, root: str, process: Process) -> Iterator[LoadFault]:
        image = self.order.image(root)
        if fault := self._unusable(root, os.path.basename(root), Found(root, "its full path"), image):
            yield fault
            return
        process.load(root)
        while self._link_preloaded(root, process):
            pass
        scope = process.closure(root)
        for path in scope:
            key = (path, path == root, *process.links.get(path, {}).values())
            if key not in self._faults:
                self._faults[key] = list(self._own_faults(path, path == root, process, scope))
            yield from self._faults[key]

    def _link_preloaded(self, root: str, process: Process) -> bool:
        """Take the environment's own copy of each missing library as found, and tell whether there was any.

        Packages load their own and each other's libraries by full path first.
        """
        changed = False
        for path in process.closure(root):
            links = process.links.get(path, {})
            missing = [name for name, found in links.items() if found is None]
            for name in missing:
                if copy := self.own_copy(name):
                    links[name] = Found(copy, "a package that loads it first")
                    changed = True
                    process.load(copy)
        return changed

    def _own_faults(self, path: str, is_root: bool, process: Process, scope: list[str]) -> Iterator[LoadFault]:
        links = process.links.get(path, {})
        image = self.image(path)
        broken = False
        for name, found in links.items():
            if found:
                fault = self._unusable(path, name, found, self.order.image(found.path))
            else:
                fault = LoadFault(kind="missing", needed_by=path, library=name)
            if fault:
                broken = True
                yield fault
        if isinstance(image, Elf) and not broken:
            try:
                versions = list(self._missing_versions(image, links))
                if versions:
                    yield from versions
                else:
                    yield from self._missing_symbols(image, is_root, process, scope)
            except MalformedError as error:
                yield LoadFault(
                    kind="corrupt", needed_by=path, library=os.path.basename(path), path=path, details=[str(error)]
                )

    def _unusable(self, needer: str, name: str, found: Found, image: Image | str) -> LoadFault | None:
        if isinstance(image, str):
            return self._fault("corrupt", needer, name, found, [image])
        if self.order.machine not in (None, image.machine):
            return self._fault("architecture", needer, name, found, [image.machine, str(self.order.machine)])
        return None

    def _missing_versions(self, image: Elf, links: Mapping[str, Found | None]) -> Iterator[LoadFault]:
        missing = defaultdict(list)
        for name, version in image.version_needs.values():
            found = links.get(name)
            if not found:
                continue
            provider = self.image(found.path)
            if isinstance(provider, Elf) and provider.versions and version not in provider.versions:
                missing[name, found].append(version)
        for (name, found), versions in missing.items():
            versions.sort(key=lambda version: numbers(version.rpartition("_")[2]), reverse=True)
            yield self._fault("version", image.path, name, found, versions)

    def _missing_symbols(self, image: Elf, is_root: bool, process: Process, scope: list[str]) -> Iterator[LoadFault]:
        """Look for missing symbols only across distributions: files of one wheel were linked together."""
        foreign = self._foreign_links(image.path, process)
        if not foreign or any(None in process.links.get(path, {}).values() for path in scope):
            return
        foreign_paths = [found.path for found in foreign.values()]
        paths = dict.fromkeys([*foreign_paths, *scope, *process.links])
        providers = [provider for provider in map(self.image, paths) if isinstance(provider, Elf)]
        missing = defaultdict(list)
        # The interpreter gives the first kind, and a framework's inner libraries take thousands of the C++ kind.
        skipped = (b"Py", b"_Py") if is_root else (b"Py", b"_Py", b"_Z")
        for symbol, library in image.imports(without=skipped):
            if library not in (None, *foreign):
                continue
            code = gnu_hash(symbol)
            for index, provider in enumerate(providers):
                if provider.exports(symbol, code):
                    providers.insert(0, providers.pop(index))  # the next symbol is likely to be the same library's
                    break
            else:
                missing[library or _likely_provider(symbol, list(foreign))].append(symbol)
        for name, symbols in missing.items():
            yield self._fault("symbol", image.path, name, foreign[name], symbols[:5])

    def _foreign_links(self, path: str, process: Process) -> dict[str, Found]:
        """Return the libraries that a file links to outside its own distribution, apart from the runtime ones."""
        owner = self.owners.get(path)
        foreign = {}
        for name, found in process.links[path].items():
            if found and self.owners.get(found.path) != owner and not _RUNTIME.match(name):
                foreign[name] = found
        return foreign

    def _fault(self, kind: FaultKind, needer: str, name: str, found: Found, details: list[str]) -> LoadFault:
        copy = self.own_copy(name)
        better = copy if copy and not os.path.samefile(copy, found.path) else None
        return LoadFault(
            kind=kind,
            needed_by=needer,
            library=name,
            path=found.path,
            via=found.via,
            owner=self.owners.get(found.path),
            details=details,
            better_copy=better,
        )


def _likely_provider(symbol: str, libraries: list[str]) -> str:
    """Guess a symbol's library from its name: ncclCommSplit is libnccl's."""
    for library in libraries:
        stem = re.split(r"[.\-]", library)[0][3:]  # without "lib"
        if stem.lower() in symbol.lower():
            return library
    return libraries[0]


def _package_imports(installed: Installed, extension: str) -> bool:
    """Tell whether the module is top-level, or its package's __init__.py imports it unconditionally."""
    package, slash, _ = extension.partition("/")
    stem = re.escape(os.path.basename(extension).partition(".")[0])
    source = peek(installed.path(f"{package}/__init__.py"))
    return not slash or stem == package or bool(re.search(rf"^(from|import) [^#\n]*\b{stem}\b", source, re.MULTILINE))


def exposed_folders(interpreter: Interpreter) -> list[str]:
    """Return the folders that an earlier repair put on the DLL search path."""
    hook = peek(os.path.join(interpreter.site[0], DLL_HOOK)).strip()
    found = re.search(r"\)\((\[.*\])\)$", hook)  # the hook ends in a call with the list of folders
    if not found:
        return []
    try:
        return [str(folder) for folder in ast.literal_eval(found[1])]
    except (ValueError, SyntaxError):
        return []


def _search_order(interpreter: Interpreter, variables: Mapping[str, str]) -> SearchOrder:
    if not interpreter.windows:
        return LinuxOrder(interpreter.executable, variables)
    from rldoctor.hardware.binary.windows import WindowsOrder

    added = exposed_folders(interpreter)
    if os.path.isdir(os.path.join(interpreter.base_prefix, "conda-meta")):
        added.append(os.path.join(interpreter.base_prefix, "Library", "bin"))
    old = numbers(interpreter.version) < (3, 8)
    # A venv's python.exe only starts the base interpreter's.
    return WindowsOrder(
        os.path.join(interpreter.base_prefix, "python.exe"), variables, imports_use_path=old, added=added
    )
