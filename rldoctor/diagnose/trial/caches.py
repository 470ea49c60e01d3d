"""What one trial downloaded or compiled is handed to the next. It never reaches the user's real caches."""

import contextlib
import os
from pathlib import Path

from rldoctor.base.probes.observer.shadow import Shadow
from rldoctor.base.system.folders import is_within, names_in, remove_tree
from rldoctor.diagnose.trial.layers import Layer

# Beside those in the XDG cache folder, these hold only downloads and compiled kernels.
_CACHES_AT_HOME = (".nv", ".triton", ".cupy", ".keras/datasets", ".keras/models", ".d4rl", ".minari", ".maniskill")


class Caches:
    def __init__(self, store: Path, not_caches: list[str]) -> None:
        """A folder that holds one of `not_caches`, such as the project, is no cache wherever it lies."""
        self._store, self._not_caches = Shadow(str(store)), not_caches
        self._home = os.path.realpath(os.path.expanduser("~"))
        self._xdg = os.path.realpath(os.environ.get("XDG_CACHE_HOME") or os.path.join(self._home, ".cache"))

    def lend_to(self, layer: Layer) -> None:
        for cache in self.found_in(self._store):
            with contextlib.suppress(OSError):  # a trial beside this one has taken it
                place = layer.place_for(cache)
                if os.path.islink(place):
                    os.unlink(place)
                remove_tree(Path(place))
                os.rename(self._store.of(cache), place)

    def take_back_from(self, layer: Layer) -> None:
        for cache in self.found_in(layer.tree):
            with contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(self._store.of(cache)), exist_ok=True)
                os.rename(layer.tree.of(cache), self._store.of(cache))

    def found_in(self, tree: Shadow) -> list[str]:
        """List the real paths of the caches that this tree has something for."""
        candidates = [os.path.join(self._xdg, name) for name in names_in(tree.of(self._xdg))]
        candidates += [os.path.normpath(os.path.join(self._home, name)) for name in _CACHES_AT_HOME]
        for name in names_in(tree.of("/tmp")):
            if name.startswith("torchinductor_"):
                candidates.append(f"/tmp/{name}")
        caches = []
        for path in candidates:
            place = tree.of(path)
            # Through a placeholder, the place would be the user's real cache.
            is_in_the_tree = os.path.realpath(place) == place and names_in(place)
            if is_in_the_tree and not any(is_within(other, path) for other in self._not_caches):
                caches.append(path)
        return caches
