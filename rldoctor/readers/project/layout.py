"""A project's Python files: which there are, which of them start the program, and which a name refers to."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rldoctor.base.text.reading import peek
from rldoctor.matrices.lookup import distribution_of

MOST_FILES, MOST_FOLDERS, MOST_DEPTH = 3000, 3000, 8
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "build", "dist", "wandb"}
_ASIDE = re.compile(
    r"(tests?|testing|examples?|demos?|docs?|tutorials?|notebooks?|benchmarks?|third_party|setup|conftest|noxfile)"
    r"|(test|example|demo)_.*|.*_(tests?|examples?|demo)",
    re.IGNORECASE,
)
_STARTS_A_PROGRAM = re.compile(r"(train|main|run)(_\w+)?|__main__")
File = PurePosixPath  # relative to the project's folder


def is_aside(file: File) -> bool:
    """Whether it is a test, an example or a part of the packaging."""
    return any(_ASIDE.fullmatch(part) for part in file.with_suffix("").parts)


class Layout:
    def __init__(self, folder: Path) -> None:
        self.folder, self.complete = folder, True
        self.files = self._walk()
        self._known = set(self.files)
        self._folders = {parent for file in self.files for parent in file.parents}
        self.roots = [
            File(),
            *([File("src")] if File("src") in self._folders and not self._is_package(File("src")) else []),
        ]

    def _walk(self) -> list[File]:
        """Shallow files first, so that the limits cut off what matters least. A home folder is not entered."""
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
            files += [
                place / entry.name for entry in entries if entry.name.endswith((".py", ".ipynb")) and entry.is_file()
            ]
            if not is_home and len(place.parts) < MOST_DEPTH:
                pending += [place / entry.name for entry in entries if _may_hold_source(entry)]
        return files[:MOST_FILES]

    def _is_package(self, folder: File) -> bool:
        return folder / "__init__.py" in self._known

    def packages(self) -> list[File]:
        """The `__init__.py` of each top-level package."""
        inits = (file for file in self.files if file.name == "__init__.py" and file.parent.name.isidentifier())
        return [file for file in inits if file.parent.parent in self.roots and not is_aside(file)]

    def entry_points(self, command: Sequence[str] = ()) -> list[File]:
        """The files that the command names, or else those that look as if they start the program."""
        if named := self._named_by(command):
            return named
        own = [file for file in self.files if not is_aside(file)]
        starters = [file for file in own if len(file.parts) <= 2 and _STARTS_A_PROGRAM.fullmatch(file.stem)]
        plain = [file for file in starters if "_" not in file.stem.strip("_")]
        return [*(plain or starters or [file for file in own if file.parent in self.roots]), *self.packages()]

    def _named_by(self, command: Sequence[str]) -> list[File]:
        for before, word in zip(["", *command], command, strict=False):
            if before == "-m" and (found := self.find(f"{word}.__main__", self.roots)):
                return found
            file = File(Path(os.path.relpath(self.folder / word, self.folder)).as_posix())
            if file in self._known:
                return [file]
            if word.endswith(".sh"):  # a launcher may change its folder first, so a script's name has to do
                names = re.findall(r"[\w-]+\.py\b", peek(self.folder / word))
                return [file for file in self.files if file.name in names]
        return []

    def find(self, module: str, roots: Sequence[File]) -> list[File] | None:
        """The files that importing a module of the project's runs. None if it is not under any of the roots."""
        top, *rest = module.split(".")
        for root in roots:
            # A folder without an __init__.py gives way to an installed package of its name.
            is_namespace = root / top in self._folders and not distribution_of(module)
            if root / f"{top}.py" in self._known or self._is_package(root / top) or is_namespace:
                steps = (root.joinpath(top, *rest[:count]) for count in range(len(rest) + 1))
                forms = (form for step in steps for form in (step / "__init__.py", File(f"{step}.py")))
                return [form for form in forms if form in self._known]
        return None

    def find_anywhere(self, module: str, importer: File) -> list[File] | None:
        """Research code often adds its own folders to sys.path. A well-known name is still taken for the library's."""
        top = module.partition(".")[0]
        if distribution_of(module):
            return None
        homes = [file.parent for file in self.files if file.name == f"{top}.py" and file != importer]
        homes += sorted(folder.parent for folder in self._folders if folder.name == top)
        return self.find(module, sorted(homes, key=lambda home: home not in importer.parents))


def _may_hold_source(entry: "os.DirEntry[str]") -> bool:
    return entry.is_dir(follow_symlinks=False) and entry.name[0] != "." and entry.name not in _NOT_SOURCE
