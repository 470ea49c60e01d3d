"""A shadow of the file system, in which a trial's changes are made where nothing can be mounted.

The shadow of /a/b is ROOT/a/b. It starts as a placeholder: a symbolic link to the original. Before something in a
folder is changed, that folder is opened up into a real one that holds a placeholder for each entry. Native code that is
given a shadow's path therefore sees the whole tree, with the changes in it, and a deletion is just a missing entry.

Windows seldom allows links. There a placeholder is an empty file or folder that is known by its date.

The doctor uses this module too, to lay the shadow out and to read what changed.
"""

import os
import stat

MYPY = False
if MYPY:
    from typing import Any

_WINDOWS = os.name == "nt"
_PLACEHOLDER_DATE = 400000002
_MOST_LINKS = 8


class Shadow:
    def __init__(self, root: str) -> None:
        self.root = root

    def of(self, original: str) -> str:
        drive, rest = os.path.splitdrive(original)
        drive = drive.upper().replace(":", "").replace("\\\\", "UNC\\")
        return os.path.join(self.root, drive, rest.lstrip(os.sep)).rstrip(os.sep)

    def original_of(self, path: str) -> str:
        """A path outside the shadow is its own original."""
        if not (path + os.sep).startswith(self.root + os.sep):
            return path
        rest = path[len(self.root) + 1 :]
        if not _WINDOWS:
            return os.sep + rest
        drive, _, rest = rest.partition(os.sep)
        return "\\\\" + rest if drive == "UNC" else drive + ":\\" + rest

    def resolved(self, path: str, follow: bool) -> str:
        """Give the original's path, with links followed as the trial sees them. `follow` applies to the last part."""
        original = self.original_of(os.path.abspath(path) if _WINDOWS else os.path.join(os.getcwd(), path))
        parent, name = os.path.split(original.rstrip(os.sep))
        if not follow and name not in ("", ".", ".."):
            return os.path.join(self.resolved(parent, follow=True), name)
        if _WINDOWS:
            return original
        for _ in range(_MOST_LINKS):
            previous, original = original, self.original_of(os.path.realpath(self.root + original))
            if original == previous:
                break
        return original

    def is_untouched(self, original: str) -> bool:
        """Say whether the original still stands for this path, since it or a folder above it is a placeholder."""
        for number, step in enumerate(_way_down_to(original)):
            try:
                if self.is_placeholder(step):
                    return True
            except OSError:
                return number == 0  # a whole drive that has no shadow yet; anything else was deleted, or is new
        return False

    def is_placeholder(self, original: str) -> bool:
        shadow = self.of(original)
        facts = os.lstat(shadow)
        if stat.S_ISLNK(facts.st_mode):
            return os.readlink(shadow).replace("\\\\?\\", "") == original
        return _WINDOWS and int(facts.st_mtime) == _PLACEHOLDER_DATE

    def open_up(self, folder: str) -> None:
        """Make this folder and those above it real ones in the shadow, as far as they exist."""
        for number, step in enumerate(_way_down_to(folder)):
            shadow = self.of(step)
            if os.path.lexists(shadow):
                needs_opening = self.is_placeholder(step) and os.path.isdir(step)
            else:
                needs_opening = number == 0
            if needs_opening:
                self._replace_with_folder(step)

    def _replace_with_folder(self, folder: str) -> None:
        """It is filled aside and then moved in, since another process of the run may be doing the same."""
        shadow = self.of(folder)
        aside = "{}-{}".format(self.root, os.urandom(6).hex())
        os.mkdir(aside)
        try:
            names = os.listdir(folder)
        except OSError:  # such as a /home that may be passed through, and not read
            names = _known_entries(folder)
        for name in names:
            self._add_placeholder(os.path.join(folder, name), os.path.join(aside, name))
        try:
            os.makedirs(os.path.dirname(shadow), exist_ok=True)
            if os.path.islink(shadow):
                os.unlink(shadow)
            elif _WINDOWS and os.path.isdir(shadow):
                os.rmdir(shadow)
            os.rename(aside, shadow)
        except OSError:
            if not os.path.isdir(shadow):
                raise

    def _add_placeholder(self, original: str, place: str) -> None:
        if not _WINDOWS:
            os.symlink(original, place)
            return
        if os.path.isdir(original):
            os.mkdir(place)
        else:
            open(place, "wb").close()
        os.utime(place, (_PLACEHOLDER_DATE, _PLACEHOLDER_DATE))

    def make_own(self, original: str, keep_contents: bool) -> None:
        """Make this path ready to be changed: a placeholder gives way to a copy, or to a folder that is opened up."""
        self.open_up(os.path.dirname(original))
        shadow = self.of(original)
        if not os.path.lexists(shadow):
            return
        if os.path.isdir(shadow):
            self.open_up(original)
        elif self.is_placeholder(original) or (_WINDOWS and _is_same_file(shadow, original)):
            self.copy_in(original, keep_contents)

    def copy_in(self, original: str, keep_contents: bool = True) -> None:
        facts = os.stat(original)
        aside = "{}-{}".format(self.root, os.urandom(6).hex())
        with open(aside, "wb") as copy:
            if keep_contents:
                with open(original, "rb") as source:
                    for chunk in iter(lambda: source.read(1 << 20), b""):
                        copy.write(chunk)
        os.chmod(aside, stat.S_IMODE(facts.st_mode))
        os.utime(aside, ns=(facts.st_atime_ns, facts.st_mtime_ns))
        os.replace(aside, self.of(original))


def _is_same_file(one: str, other: str) -> bool:
    return os.path.exists(other) and os.path.samefile(one, other)


def _way_down_to(path: str) -> "list[str]":
    """For /a/b, these are /, /a and /a/b."""
    steps = [path]
    while os.path.dirname(steps[-1]) != steps[-1]:
        steps.append(os.path.dirname(steps[-1]))
    return steps[::-1]


def _known_entries(folder: str) -> "list[Any]":
    """List the entries of an unreadable folder that lead to the working folder or to the user's home."""
    ways = _way_down_to(os.path.realpath(os.getcwd())) + _way_down_to(os.path.realpath(os.path.expanduser("~")))
    return sorted({os.path.basename(step) for step in ways if os.path.dirname(step) == folder and step != folder})
