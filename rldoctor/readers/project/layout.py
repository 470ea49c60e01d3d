"""A project's Python files: which there are, which of them start the program, and which a name refers to."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rldoctor.base.text.reading import peek
from rldoctor.matrices.lookup import distribution_of

MOST_FILES = 3000
MOST_FOLDERS = 3000
MOST_DEPTH = 8
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "build", "dist", "wandb"}
_ASIDE = re.compile(
    r"(tests?|testing|examples?|demos?|docs?|tutorials?|notebooks?|benchmarks?|third_party|setup|conftest|noxfile)"
    r"|(test|example|demo)_.*|.*_(tests?|examples?|demo)",
    re.IGNORECASE,
)
_STARTS_A_PROGRAM = re.compile(r"(train|main|run)(_\w+)?|__main__")
File = PurePosixPath  # relative to the project's folder


def is_aside(file: File) -> bool:
    """Tells whether the file is a test, an example or a part of the packaging."""
    return any(_ASIDE.fullmatch(part) for part in file.with_suffix("").parts)


class Layout:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.complete = True
        self.files = self._walk()
        self._known = set(self.files)
        self._folders: set[File] = set()
        for file in self.files:
            self._folders.update(file.parents)
        self.roots = [File()]
        if File("src") in self._folders and not self._is_package(File("src")):
            self.roots.append(File("src"))

    def _walk(self) -> list[File]:
        """Lists the files, shallow ones first so that the limits cut what matters least. It enters no home folder."""
        is_home = self.folder.resolve() in (Path.home().resolve(), *Path.home().resolve().parents)
        files: list[File] = []
        pending = [File()]
        for number, place in enumerate(pending):
            if len(files) >= MOST_FILES or number >= MOST_FOLDERS:
                self.complete = False
                break
            try:
                entries = sorted(os.scandir(self.folder / place), key=lambda entry: entry.name)
            except OSError:
                continue
            if place.parts and any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
                continue
            for entry in entries:
                if entry.name.endswith((".py", ".ipynb")) and entry.is_file():
                    files.append(place / entry.name)
            if not is_home and len(place.parts) < MOST_DEPTH:
                pending += [place / entry.name for entry in entries if _may_hold_source(entry)]
        return files[:MOST_FILES]

    def _is_package(self, folder: File) -> bool:
        return folder / "__init__.py" in self._known

    def packages(self) -> list[File]:
        """Returns the `__init__.py` of each top-level package."""
        inits = []
        for file in self.files:
            if file.name != "__init__.py":
                continue
            package = file.parent
            if package.name.isidentifier() and package.parent in self.roots and not is_aside(file):
                inits.append(file)
        return inits

    def entry_points(self, command: Sequence[str] = ()) -> list[File]:
        """Returns the files that the command names, or else those that look as if they start the program."""
        return self._named_by(command) or [*self._likely_scripts(), *self.packages()]

    def _likely_scripts(self) -> list[File]:
        """Returns the files named like train.py, or else like train_ppo.py, or else all that lie in a root."""
        own = [file for file in self.files if not is_aside(file)]
        starters = [file for file in own if len(file.parts) <= 2 and _STARTS_A_PROGRAM.fullmatch(file.stem)]
        if not starters:
            return [file for file in own if file.parent in self.roots]
        plainly_named = [file for file in starters if "_" not in file.stem.strip("_")]
        return plainly_named or starters

    def _named_by(self, command: Sequence[str]) -> list[File]:
        for before, word in zip(["", *command], command, strict=False):
            if before == "-m":
                found = self.find(f"{word}.__main__", self.roots)
                if found:
                    return found
            file = File(Path(os.path.relpath(self.folder / word, self.folder)).as_posix())
            if file in self._known:
                return [file]
            if word.endswith(".sh"):  # a launcher may change its folder first, so a script's name has to do
                names = re.findall(r"[\w-]+\.py\b", peek(self.folder / word))
                return [file for file in self.files if file.name in names]
        return []

    def find(self, module: str, roots: Sequence[File]) -> list[File] | None:
        """Returns the files that importing a module of the project's runs, or None if it is under no root."""
        top, *rest = module.split(".")
        for root in roots:
            # A folder without an __init__.py gives way to an installed package of its name.
            is_namespace = root / top in self._folders and not distribution_of(module)
            if root / f"{top}.py" in self._known or self._is_package(root / top) or is_namespace:
                return self._files_along(root, [top, *rest])
        return None

    def _files_along(self, root: File, names: list[str]) -> list[File]:
        """Returns the files of `a`, `a.b` and `a.b.c`, for the names a, b and c."""
        files = []
        path = root
        for name in names:
            path = path / name
            for file in (path / "__init__.py", File(f"{path}.py")):
                if file in self._known:
                    files.append(file)
        return files

    def find_anywhere(self, module: str, importer: File) -> list[File] | None:
        """Finds a module in any of the project's folders, since research code often adds its own to sys.path.

        A well-known name is still taken for the library's.
        """
        top = module.partition(".")[0]
        if distribution_of(module):
            return None
        homes = [file.parent for file in self.files if file.name == f"{top}.py" and file != importer]
        homes += sorted(folder.parent for folder in self._folders if folder.name == top)
        return self.find(module, sorted(homes, key=lambda home: home not in importer.parents))


def _may_hold_source(entry: "os.DirEntry[str]") -> bool:
    return entry.is_dir(follow_symlinks=False) and entry.name[0] != "." and entry.name not in _NOT_SOURCE
