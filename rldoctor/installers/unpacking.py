"""Unpacking the system's and conda's packages into a folder, so that a trial can use them before they are installed."""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from rldoctor.base.system import processes
from rldoctor.installers.conda import Conda
from rldoctor.installers.interface import InstallerError, last_words, run_command
from rldoctor.installers.system import current_apt_name
from rldoctor.model.snapshot import Snapshot

# apt's hooks belong to the system's own lists. Docker's, for one, empties the system's cache.
_APT_SETTINGS = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Debug::NoLocking "true";
Dir::Cache "{folder}/cache";
Dir::Cache::archives "archives/";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
Dir::Log "{folder}/cache";
"""
# Each variable, and the folders in a Debian package that it makes visible.
_SEARCH_PATHS = {
    "PATH": ("usr/bin", "bin"),
    "LD_LIBRARY_PATH": ("usr/lib/*-linux-gnu", "lib/*-linux-gnu", "usr/lib"),
    "LIBGL_DRIVERS_PATH": ("usr/lib/*-linux-gnu/dri",),
    "__EGL_VENDOR_LIBRARY_DIRS": ("usr/share/glvnd/egl_vendor.d",),
}
# Setting this variable replaces its default, which holds the driver of a card.
_DEFAULTS = {"__EGL_VENDOR_LIBRARY_DIRS": "/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d"}


def can_unpack_system_packages(snapshot: Snapshot) -> bool:
    return snapshot.host.package_manager == "apt" and bool(shutil.which("dpkg-deb"))


def unpack_system_packages(packages: Sequence[str], folder: Path) -> Path:
    """Unpack them, with what they need and the system lacks, and give the root of their files.

    It needs no root, runs none of their scripts, and changes nothing of apt's. Raises InstallerError.
    """
    for name in ("cache/archives/partial", "lists/partial", "root"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    settings = folder / "apt.conf"
    settings.write_text(_APT_SETTINGS.format(folder=folder), encoding="utf-8")
    options = [f"--config-file={settings}"]
    try:
        _download(packages, options)
    except InstallerError:  # images come without apt's lists, and old lists name files that are gone
        options.append(f"--option=Dir::State::Lists={folder / 'lists'}")
        processes.run(["apt-get", *options, "update"], timeout=None)  # one dead source fails it, and may not matter
        _download(packages, options)
    # The loader is the system's, and works only with the C library of its own release.
    for archive in (folder / "cache/archives").glob("*.deb"):
        if not archive.name.startswith("libc6_"):
            run_command(["dpkg-deb", "--extract", str(archive), str(folder / "root")])
    return folder / "root"


def _download(packages: Sequence[str], options: list[str]) -> None:
    names = [current_apt_name(package, options) for package in packages]
    run_command(["apt-get", *options, "install", "--yes", "--download-only", "--no-install-recommends", *names])


def with_files_of(root: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """Give the variables under which a program finds the unpacked packages. The user's own folders come first."""
    changed = dict(variables)
    for name, patterns in _SEARCH_PATHS.items():
        folders = [str(folder) for pattern in patterns for folder in root.glob(pattern)]
        if not folders:
            continue
        present = variables.get(name) or _DEFAULTS.get(name)
        changed[name] = os.pathsep.join([present, *folders] if present else folders)
    return changed


def unpack_conda_packages(conda: Conda, folder: Path) -> list[str]:
    """Make a prefix of only the packages that the job would install, and give the names of those it would remove.

    conda is not let into a clone of the environment, since a package's scripts could write through its hard links.
    """
    coming, going = [], []
    for command in conda.commands():
        actions = _actions(command)
        coming += actions.get("LINK", [])
        going += actions.get("UNLINK", [])
    if not coming:
        raise InstallerError("conda would install nothing")
    specs = [f"{package['name']}={package['version']}={package['build_string']}" for package in coming]
    create = [*conda.program, "create", "--yes", "--quiet", "--no-deps", "--prefix", str(folder), *conda.channels]
    run_command([*create, *specs], variables={"CONDA_REGISTER_ENVS": "false"})
    return [package["name"] for package in going]


def _actions(command: list[str]) -> dict[str, list[dict[str, str]]]:
    done = processes.run([*command, "--dry-run", "--json"], timeout=None)
    if not done.ok:
        raise InstallerError(f"conda finds no way to install it: {last_words(done.stderr or done.stdout)}")
    try:
        actions: dict[str, list[dict[str, str]]] = json.loads(done.stdout).get("actions", {})
    except ValueError as error:
        raise InstallerError(f"conda's plan could not be read: {error}") from error
    return actions


def files_of_conda_package(prefix: str, name: str) -> list[str]:
    """List the files that an installed package brought, relative to the prefix."""
    for record in Path(prefix, "conda-meta").glob("*.json"):
        if record.name.rsplit("-", 2)[0] == name:
            return [*json.loads(record.read_bytes()).get("files", []), f"conda-meta/{record.name}"]
    return []


def places_of_conda_files(unpacked: Path, site: str) -> dict[str, str]:
    """Give the unpacked file for each path, relative to a prefix whose Python keeps its packages in `site`."""
    places = {}
    for file in unpacked.glob("conda-meta/*.json"):
        record = json.loads(file.read_bytes())
        places[f"conda-meta/{file.name}"] = str(file)
        for path in record["files"]:
            # With no Python beside it, a package for any Python is unpacked at the top.
            if record.get("noarch") == "python" and not path.startswith("bin/"):
                place = os.path.join(site, path.removeprefix("site-packages/"))
            else:
                place = path
            places[place] = str(unpacked / path)
    return places
