"""The calls to Linux that shut a process in: mount namespaces, and Landlock. Python's library has neither.

No tool fits in their place. bubblewrap is seldom installed, and only its recent releases can mount an overlay.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE, _MNT_DETACH = 1, 32, 4096, 16384, 1 << 18, 2
_LOCKED_FLAGS = 0x2 | 0x4 | 0x8  # nosuid, nodev and noexec, which statvfs and mount number alike
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_WRITES = 0b1_1111_1111_0010  # writing a file, and making or removing an entry of any kind
_LANDLOCK_REFER, _LANDLOCK_TRUNCATE = 1 << 13, 1 << 14
_EVERY_USER = "4294967295"  # the length of the map of ids outside any user namespace


class Mount(NamedTuple):
    """`overlay` takes changes and keeps them apart, `read-only` refuses them, and `shared` lets them through."""

    kind: str
    path: str


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def adopt_orphans() -> None:
    """From now on, a descendant whose parent has gone becomes our child, and so can't slip away."""
    _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def mount_points() -> dict[str, str]:
    """Give the kind of file system at each mount point."""
    return {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}


# ---- Landlock ----


def landlock_version() -> int:
    """It is 0 where there is none."""
    if sys.platform != "linux":
        return 0
    try:
        return _call("syscall", _LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    except OSError:
        return 0


def deny_writes_except_in(folders: Sequence[str]) -> None:
    rights = _LANDLOCK_WRITES | _LANDLOCK_REFER
    if landlock_version() >= 3:
        rights |= _LANDLOCK_TRUNCATE
    ruleset = _call("syscall", _LANDLOCK_CREATE_RULESET, struct.pack("=Q", rights), ctypes.c_size_t(8), 0)
    for folder in filter(os.path.isdir, folders):
        descriptor = os.open(folder, os.O_PATH)
        _call("syscall", _LANDLOCK_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)


# ---- Namespaces ----


def enter_overlays(root: str, work: str, mounts: Sequence[Mount]) -> None:
    """Make `root` this process's whole file system. The changes to /a go to ROOT/a, beneath the overlay on it."""
    in_user_namespace = _unshare_mounts()
    options = ",userxattr" if in_user_namespace else ""
    _mount(None, "/", None, _MS_REC | _MS_PRIVATE)
    overlays = 0
    for number, (kind, path) in enumerate(mounts):
        target = root + path
        if kind == "overlay" and _try_overlay(path, target, target, os.path.join(work, str(number)), options):
            overlays += 1
        elif os.path.exists(path) and os.path.exists(target):
            _mount(path, target, None, _MS_BIND | _MS_REC)
            if kind != "shared":  # an overlay is refused on a few file systems, and those are only read
                _make_read_only(target)
    if not overlays:
        raise OSError("no overlay can be mounted")
    _give_own_shared_memory(root + "/dev/shm", work, options)
    _mount(root, root, None, _MS_BIND | _MS_REC)  # a root must be a mount point
    os.chdir(root)
    try:
        _call("pivot_root", b".", b".")
        _call("umount2", b".", _MNT_DETACH)
    except OSError:
        os.chroot(".")  # this hides as much, but the program can then make no namespace of its own


def _unshare_mounts() -> bool:
    """Say whether we are now in a user namespace. The user keeps their own ids in it."""
    try:
        _call("unshare", _CLONE_NEWNS)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    return Path("/proc/self/uid_map").read_text().split()[2] != _EVERY_USER


def _mount(source: str | None, target: str, kind: str | None, flags: int, options: str | None = None) -> None:
    source_name, kind_name, data = (text and os.fsencode(text) for text in (source, kind, options))
    _call("mount", source_name, os.fsencode(target), kind_name, ctypes.c_ulong(flags), data)


def _try_overlay(lower: str, upper: str, target: str, work: str, options: str) -> bool:
    """The folders are named by descriptors, since a comma or a colon in a path would break the options."""
    os.makedirs(work)
    descriptors = []
    try:
        for folder in (lower, upper, work):
            descriptors.append(os.open(folder, os.O_PATH))
        layers = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}".format(*descriptors)
        try:
            # Without `volatile`, each unmount would wait for the whole disk to be written out.
            _mount("overlay", target, "overlay", 0, f"{layers},volatile{options}")
        except OSError:
            _mount("overlay", target, "overlay", 0, layers + options)
    except OSError:
        return False
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
    return True


def _make_read_only(folder: str) -> None:
    below = [point for point in mount_points() if point.startswith(folder + "/")]
    for point in [folder, *below]:
        try:
            kept = os.statvfs(point).f_flag & _LOCKED_FLAGS
        except OSError:
            continue  # the program can't reach it either
        _mount(None, point, None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | kept)


def _give_own_shared_memory(target: str, work: str, options: str) -> None:
    """It lies in memory, shows what the real one holds, and goes with the last process of the trial."""
    if not os.path.isdir(target) or os.path.islink(target):
        return
    real = os.statvfs("/dev/shm")
    memory = os.path.join(work, "memory")
    os.mkdir(memory)
    _mount("tmpfs", memory, "tmpfs", 0, f"size={real.f_blocks * real.f_frsize}")  # a small one is a fault to meet
    upper = os.path.join(memory, "upper")
    os.mkdir(upper)
    os.chmod(upper, 0o1777)
    if not _try_overlay("/dev/shm", upper, target, os.path.join(memory, "work"), options):
        _mount(upper, target, None, _MS_BIND)
