"""The first way to isolate a trial: in a mount namespace of its own, every folder of the machine gets an overlay.

Without root, an overlay can't be laid on a folder that has a mount somewhere below it. Such a folder, / for one, is
rebuilt in the tree, and each of its entries is dealt with in turn.
"""

import contextlib
import os
import shutil
import stat
from pathlib import Path

from rldoctor.base import probes
from rldoctor.base.system.folders import is_within, names_in
from rldoctor.base.text.reading import peek
from rldoctor.diagnose.trial.kernel import Mount, mount_points
from rldoctor.diagnose.trial.layers import Layer
from rldoctor.diagnose.trial.warden import Orders

_SHARED = ("/dev", "/proc", "/sys")  # the GPU is reached through these
_LARGEST_COPY, _MOST_OVERLAYS_IN_A_FOLDER, _ENTRIES_SAMPLED = 4 << 20, 64, 2000


class OverlayLayer(Layer):
    name = "overlays"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        os.mkdir(self.tree.root)
        self._mounts: list[Mount] = []
        self._mount_points = mount_points()
        self._in_use: list[str] = []

    def place_for(self, path: str) -> str:
        self._make_folder(os.path.dirname(path))
        return self.tree.of(path)

    def prepare(self, orders: Orders, site: str, bytecode: str) -> dict[str, object]:
        self._in_use = _places_in_use(orders, site)
        self._rebuild("/")
        # An overlay can't copy up a folder of root's or of a group's, so those on the way to ours are there already.
        for folder in self._in_use:
            self._make_folder(folder)
        if site:
            hook = os.path.join(os.path.realpath(site), probes.OBSERVER_HOOK_FILE)
            Path(self.place_for(hook)).write_text(probes.observer_hook(), encoding="ascii")
            self._scaffolding.add(hook)
        for path in [*_sockets(), str(self.records), bytecode]:
            self._mounts.append(Mount("shared", path))
        orders.root, orders.work, orders.mounts = self.tree.root, str(self.folder / "work"), self._mounts
        os.mkdir(orders.work)
        return {}

    def _make_folder(self, folder: str) -> None:
        place = self.tree.of(folder)
        if os.path.lexists(place):
            return
        self._make_folder(os.path.dirname(folder))
        os.mkdir(place)
        with contextlib.suppress(OSError):
            facts = os.stat(folder)
            os.chmod(place, stat.S_IMODE(facts.st_mode) | stat.S_IRWXU)
            os.chown(place, facts.st_uid, facts.st_gid)  # only root may

    def _rebuild(self, folder: str) -> None:
        paths = {os.path.join(folder, name) for name in names_in(folder)}
        for known in [*self._mount_points, *self._in_use]:  # the folder may be unreadable, or mount on demand
            if known != folder and is_within(known, folder):
                paths.add(os.path.join(folder, os.path.relpath(known, folder).split("/")[0]))
        is_crowded = len(paths) > _MOST_OVERLAYS_IN_A_FOLDER
        for path in sorted(paths):
            with contextlib.suppress(OSError):
                self._add(path, is_crowded)

    def _add(self, path: str, is_crowded: bool) -> None:
        facts, place = os.lstat(path), self.tree.of(path)
        if stat.S_ISLNK(facts.st_mode):
            os.symlink(os.readlink(path), place)
        elif stat.S_ISDIR(facts.st_mode):
            self._add_folder(path, is_crowded)
        elif stat.S_ISREG(facts.st_mode) and facts.st_size <= _LARGEST_COPY and os.access(path, os.R_OK):
            shutil.copy2(path, place)
        else:
            Path(place).touch()
            self._scaffolding.add(path)
            self._mounts.append(Mount("read-only" if stat.S_ISREG(facts.st_mode) else "shared", path))

    def _add_folder(self, path: str, is_crowded: bool) -> None:
        self._make_folder(path)
        may_be_written = any(is_within(place, path) for place in self._in_use) or os.access(path, os.W_OK)
        if path in _SHARED:
            self._mounts.append(Mount("shared", path))
        elif not may_be_written and (is_crowded or self._mount_points.get(path) == "autofs"):
            self._mounts.append(Mount("read-only", path))  # such as the other users' homes
        elif any(point != path and is_within(point, path) for point in self._mount_points):
            self._rebuild(path)
        else:
            self._mounts.append(Mount("overlay", path))


def _places_in_use(orders: Orders, site: str) -> list[str]:
    """List the folders that the trial is likely to write in: its own, and those that its words and variables name."""
    named = [site, os.path.expanduser("~"), "/tmp", "/var/tmp"]
    for text in [*orders.words[1:], *orders.variables.values()]:
        named.append(text.rpartition("=")[2])
    places = {os.path.realpath(orders.folder)}
    for path in filter(os.path.isabs, named):
        while not os.path.isdir(path):
            path = os.path.dirname(path)
        path = os.path.realpath(path)
        is_left_as_it_is = any(is_within(path, shared) for shared in (*_SHARED, orders.records))
        if os.access(path, os.W_OK) and not is_left_as_it_is:
            places.add(path)
    return sorted(places)


def _sockets() -> list[str]:
    """A socket does not work through an overlay, so those of X11, of the driver's daemons and so on are put back."""
    rows = [line.split(maxsplit=7) for line in peek("/proc/net/unix").splitlines()]
    paths = {os.path.realpath(row[7]) for row in rows if len(row) == 8 and row[7].startswith("/")}
    return sorted(path for path in paths if os.access(path, os.W_OK) and Path(path).is_socket())


def has_foreign_files(folder: str) -> bool:
    """Say whether it holds files of another owner or group, which an overlay without root could not change."""
    if os.geteuid() == 0:
        return False
    own = (os.geteuid(), os.getegid())
    for name in names_in(folder)[:_ENTRIES_SAMPLED]:
        path = os.path.join(folder, name)
        with contextlib.suppress(OSError):
            facts = os.lstat(path)
            if (facts.st_uid, facts.st_gid) != own and os.access(path, os.W_OK):
                return True
    return False
