"""The machine around the environment: its cards, its kernel, and what kind of place it is."""

import glob
import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping

from rldoctor.base.system.folders import names_in
from rldoctor.base.text.reading import peek
from rldoctor.base.text.secrets import without_secrets
from rldoctor.model.snapshot import Host, Hosted, Interpreter, PciDevice

PACKAGE_MANAGERS = {"apt": "apt-get", "dnf": "dnf", "apk": "apk", "pacman": "pacman", "zypper": "zypper"}
_VENDORS = {"0x10de": "nvidia", "0x1002": "amd", "0x8086": "intel"}
_VARIABLES = re.compile(
    r"PATH|SYSTEMROOT|PYTHON(PATH|HOME|NOUSERSITE)|LD_(LIBRARY_PATH|PRELOAD)|(WAYLAND_)?DISPLAY|MUJOCO_GL|XLA_FLAGS"
    r"|CUDA_(VISIBLE_DEVICES|DEVICE_ORDER|HOME|PATH)|NVIDIA_(VISIBLE_DEVICES|DRIVER_CAPABILITIES)|PYOPENGL_PLATFORM"
    r"|JAX_PLATFORM(S|_NAME)|PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION|SLURM_(JOB_ID|JOB_GPUS|STEP_GPUS|GPUS_ON_NODE)"
    r"|ALE_(PY_ROM_DIR|ROMS_DIR)|BNB_CUDA_VERSION"
)


def read_variables(variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return only the variables that bear on a diagnosis, so that a snapshot holds no tokens."""
    return {name: without_secrets(value) for name, value in sorted(variables.items()) if _VARIABLES.fullmatch(name)}


def read_host(interpreter: Interpreter, root: str = "") -> Host:
    """Describe this machine. `root` stands before every system path."""
    kernel = peek(f"{root}/proc/sys/kernel/osrelease").strip()
    name = re.search(r'^PRETTY_NAME="?([^"\n]+)', peek(f"{root}/etc/os-release"), re.MULTILINE)
    module = re.search(r"NVRM version:.*?\s(\d+\.\d+(?:\.\d+)?)\s", peek(f"{root}/proc/driver/nvidia/version"))
    devices = [*glob.glob(f"{root}/dev/nvidiactl"), *glob.glob(f"{root}/dev/nvidia-uvm"), *glob.glob(f"{root}/dev/kfd")]
    host = Host(
        system=name[1] if name else platform.system(),
        package_manager=_package_manager(),
        container=_is_container(root),
        wsl="microsoft" in kernel.lower(),
        cards=_cards(f"{root}/sys/bus/pci/devices"),
        kernel_module=module[1] if module else None,
        secure_boot=_has_secure_boot(root),
        denied_devices=[path[len(root) :] for path in devices if not os.access(path, os.R_OK | os.W_OK)],
        hosted=hosted_runtime(os.environ, root),
    )
    if any(card.vendor == "nvidia" for card in host.cards):
        modules = peek(f"{root}/lib/modules/{kernel}/modules.dep", 1 << 23)
        host.module_installed = bool(re.search(r"/nvidia(-current)?\.ko", modules))
    if sys.platform == "darwin" and platform.machine() == "arm64":
        host.cards.append(PciDevice("built in", "apple", "Metal"))
    host.pip, host.pip_interpreter = _pip_on_path(interpreter)
    return host


def hosted_runtime(variables: Mapping[str, str], root: str = "") -> Hosted | None:
    if "KAGGLE_KERNEL_RUN_TYPE" in variables:  # first: Kaggle's image is built on Colab's
        return "kaggle"
    if "COLAB_RELEASE_TAG" in variables or os.path.exists(f"{root}/var/colab/hostname"):
        return "colab"
    return None


def _package_manager() -> str | None:
    for name, program in PACKAGE_MANAGERS.items():
        if shutil.which(program):
            return name
    return None


def _is_container(root: str) -> bool:
    marks = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
    return any(os.path.exists(root + mark) for mark in marks) or "KUBERNETES_SERVICE_HOST" in os.environ


def _has_secure_boot(root: str) -> bool:
    files = glob.glob(f"{root}/sys/firmware/efi/efivars/SecureBoot-*")
    return any(peek(file).endswith("\x01") for file in files)  # the last byte is the variable's value


def _cards(folder: str) -> list[PciDevice]:
    cards = []
    for address in names_in(folder):
        device = os.path.join(folder, address)
        vendor = _VENDORS.get(peek(f"{device}/vendor").strip())
        if vendor and peek(f"{device}/class").startswith(("0x03", "0x12")):  # a display or an accelerator
            link = f"{device}/driver"
            driver = os.path.basename(os.readlink(link)) if os.path.islink(link) else None
            cards.append(PciDevice(address, vendor, driver))
    return cards


def _pip_on_path(interpreter: Interpreter) -> tuple[str | None, str | None]:
    """Return `pip` and the interpreter that it installs for, if that is another than the one the user runs."""
    python = shutil.which("python") or shutil.which("python3")
    pip = shutil.which("pip")
    is_on_path = python and os.path.dirname(python) == os.path.dirname(interpreter.executable)
    in_use = sys.executable == interpreter.executable or is_on_path
    if not pip or not in_use:
        return None, None
    if sys.platform == "win32":
        folder = os.path.dirname(pip)
        if os.path.samefile(folder, interpreter.scripts):
            return None, None
        return pip, os.path.dirname(folder)
    # The script names its Python after #!, or after '''exec' where it is started through the shell.
    found = re.search(r"""(?:#!|'''exec' )["']?(/[^"'\n]*/python[\d.]*t?)(?=["'\s])""", peek(pip, 1000))
    if not found:
        return None, None  # a shim, which decides when it is run
    if _is_same_python(found[1], interpreter.executable):
        return None, None
    return pip, found[1]


def _is_same_python(first: str, second: str) -> bool:
    """Compare the folders as well as the files, since the Pythons of two venvs may link to one file."""
    same_folder = os.path.realpath(os.path.dirname(first)) == os.path.realpath(os.path.dirname(second))
    return same_folder and os.path.realpath(first) == os.path.realpath(second)
