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


def read_variables() -> dict[str, str]:
    """Only those that bear on a diagnosis, so that a snapshot holds no tokens."""
    return {name: without_secrets(value) for name, value in sorted(os.environ.items()) if _VARIABLES.fullmatch(name)}


def read_host(interpreter: Interpreter, root: str = "") -> Host:
    """`root` stands before every system path."""
    kernel = peek(f"{root}/proc/sys/kernel/osrelease").strip()
    name = re.search(r'^PRETTY_NAME="?([^"\n]+)', peek(f"{root}/etc/os-release"), re.MULTILINE)
    module = re.search(r"NVRM version:.*?\s(\d+\.\d+(?:\.\d+)?)\s", peek(f"{root}/proc/driver/nvidia/version"))
    devices = [*glob.glob(f"{root}/dev/nvidiactl"), *glob.glob(f"{root}/dev/nvidia-uvm"), *glob.glob(f"{root}/dev/kfd")]
    host = Host(
        system=name[1] if name else platform.system(),
        package_manager=next((name for name, program in PACKAGE_MANAGERS.items() if shutil.which(program)), None),
        container=any(os.path.exists(root + mark) for mark in ("/.dockerenv", "/run/.containerenv", "/.singularity.d"))
        or "KUBERNETES_SERVICE_HOST" in os.environ,
        wsl="microsoft" in kernel.lower(),
        cards=_cards(f"{root}/sys/bus/pci/devices"),
        kernel_module=module[1] if module else None,
        secure_boot=any(peek(f).endswith("\x01") for f in glob.glob(f"{root}/sys/firmware/efi/efivars/SecureBoot-*")),
        denied_devices=[path[len(root) :] for path in devices if not os.access(path, os.R_OK | os.W_OK)],
        hosted=hosted_runtime(os.environ, root),
    )
    if any(card.vendor == "nvidia" for card in host.cards):
        host.module_installed = bool(
            re.search(r"/nvidia(-current)?\.ko", peek(f"{root}/lib/modules/{kernel}/modules.dep", 1 << 23))
        )
    if sys.platform == "darwin" and platform.machine() == "arm64":
        host.cards.append(PciDevice("built in", "apple", "Metal"))
    host.pip, host.pip_interpreter = _pip_on_path(interpreter)
    return host


def hosted_runtime(variables: Mapping[str, str], root: str = "") -> Hosted | None:
    if "KAGGLE_KERNEL_RUN_TYPE" in variables:  # first: Kaggle's image is built on Colab's
        return "kaggle"
    return "colab" if "COLAB_RELEASE_TAG" in variables or os.path.exists(f"{root}/var/colab/hostname") else None


def _cards(folder: str) -> list[PciDevice]:
    cards = []
    for address in names_in(folder):
        device = os.path.join(folder, address)
        vendor = _VENDORS.get(peek(f"{device}/vendor").strip())
        if vendor and peek(f"{device}/class").startswith(("0x03", "0x12")):  # a display or an accelerator
            driver = os.path.basename(os.readlink(f"{device}/driver")) if os.path.islink(f"{device}/driver") else None
            cards.append(PciDevice(address, vendor, driver))
    return cards


def _pip_on_path(interpreter: Interpreter) -> tuple[str | None, str | None]:
    """`pip` and the interpreter that it installs for, if that is another than the one the user runs."""
    python, pip = shutil.which("python") or shutil.which("python3"), shutil.which("pip")
    in_use = sys.executable == interpreter.executable or (
        python and os.path.dirname(python) == os.path.dirname(interpreter.executable)
    )
    if not pip or not in_use:
        return None, None
    if sys.platform == "win32":
        folder = os.path.dirname(pip)
        return (None, None) if os.path.samefile(folder, interpreter.scripts) else (pip, os.path.dirname(folder))
    found = re.search(r"""(?:#!|'''exec' )["']?(/[^"'\n]*/python[\d.]*t?)(?=["'\s])""", peek(pip, 1000))
    if not found:
        return None, None  # a shim, which decides when it is run
    same_place = os.path.realpath(os.path.dirname(found[1])) == os.path.realpath(
        os.path.dirname(interpreter.executable)
    )
    same = same_place and os.path.realpath(found[1]) == os.path.realpath(interpreter.executable)
    return (None, None) if same else (pip, found[1])
