"""A process that loads libraries on paper. Each system's search order is in its own subclass of SearchOrder."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rldoctor.hardware.binary.image import Image, MalformedError


@dataclass(frozen=True)
class Found:
    path: str
    via: str  # the step of the search that found it


class SearchOrder(ABC):
    skips_other_machines: bool  # or stops at the first file of the right name

    def __init__(self, executable: str) -> None:
        self._images: dict[str, Image | str] = {}
        self.executable = os.path.realpath(executable)

    @abstractmethod
    def parse(self, path: str) -> Image: ...

    @abstractmethod
    def candidates(self, name: str, chain: Sequence[Image], *, by_name: bool) -> Iterator[Found]:
        """Yield the places to look, in order.

        `chain` is the file that needs `name`, then the one that loaded it, and so on.
        `by_name` means that code asks for the library at run time, rather than linking to it.
        """

    @abstractmethod
    def folders(self, chain: Sequence[Image]) -> list[str]:
        """List all the folders that a search by name would cover."""

    def key(self, name: str) -> str:
        return name

    def is_given(self, name: str) -> bool:
        """Tell whether the system provides the library without a file of that name."""
        return False

    def image(self, path: str) -> Image | str:
        """Return the parsed file, or why it can't be parsed. Each file is read once."""
        if path not in self._images:
            try:
                self._images[path] = self.parse(path)
            except MalformedError as error:
                self._images[path] = str(error)
            except OSError as error:
                self._images[path] = f"it cannot be read ({error.strerror})"
        return self._images[path]

    @property
    def machine(self) -> str | None:
        image = self.image(self.executable)
        return image.machine if isinstance(image, Image) else None


@dataclass
class Process:
    order: SearchOrder
    loaded: dict[str, Found] = field(default_factory=dict)
    links: dict[str, dict[str, Found | None]] = field(default_factory=dict)  # by path: what each needed name became

    def __post_init__(self) -> None:
        main = self.order.image(self.order.executable)
        self._main = [main] if isinstance(main, Image) else []
        self.load(self.order.executable)

    def load(self, path: str, via: str = "its full path", caller: Image | None = None) -> None:
        """Load a file and, breadth first as the real loaders do, all that it needs."""
        first = self.order.image(path)
        if isinstance(first, Image) and first.own_name:
            self.loaded.setdefault(self.order.key(first.own_name), Found(path, via))
        queue = deque([(path, self._chain_from(caller))])
        while queue:
            path, loaders = queue.popleft()
            image = self.order.image(path)
            if path in self.links or not isinstance(image, Image):
                continue
            chain = [image, *loaders]
            names = [name for name in image.needed if not self.order.is_given(name)]
            self.links[path] = {name: self._find(name, chain, by_name=False) for name in names}
            for found in self.links[path].values():
                if found:
                    queue.append((found.path, chain))

    def open(self, name: str, caller: Image | None) -> Found | None:
        """Load a library as dlopen or LoadLibrary would, if called from code in `caller`."""
        found = self._find(name, self._chain_from(caller), by_name=True)
        if found:
            self.load(found.path, found.via, caller)
        return found

    def closure(self, path: str) -> list[str]:
        paths = {path: None}
        pending = deque([path])
        while pending:
            for found in self.links.get(pending.popleft(), {}).values():
                if found and found.path not in paths:
                    paths[found.path] = None
                    pending.append(found.path)
        return list(paths)

    def _chain_from(self, caller: Image | None) -> list[Image]:
        return [caller, *self._main] if caller else self._main

    def _find(self, name: str, chain: Sequence[Image], *, by_name: bool) -> Found | None:
        key = self.order.key(name)
        if key in self.loaded:
            return self.loaded[key]
        unusable = None
        for found in self.order.candidates(name, chain, by_name=by_name):
            if not os.path.isfile(found.path):
                continue
            image = self.order.image(found.path)
            foreign = isinstance(image, Image) and self.order.machine not in (None, image.machine)
            if foreign and self.order.skips_other_machines:
                if unusable is None and found.via != "the system":
                    unusable = found
                continue
            self.loaded[key] = found
            return found
        return unusable
