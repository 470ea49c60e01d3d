"""Real pynvml against the compiled driver, and the host's files in a made-up root."""

import pytest
from support import linux_only, problems, report
from support.driver import UUID
from support.snapshots import python

from rldoctor.diagnose.collect.host import read_host
from rldoctor.hardware.driver import read_driver
from rldoctor.model.snapshot import Gpu, PciDevice

pytestmark = linux_only


def test_the_cards_and_the_driver_are_read(gpu, monkeypatch):
    gpu(count=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    driver = read_driver()
    assert (driver.version, driver.cuda_version, driver.gpus[0]) == (
        "535.104.05",
        "12.2",
        Gpu("Tesla T4", 75, UUID, 15360 << 20),
    )
    assert driver.visible == [driver.gpus[1].uuid]


def test_a_hung_driver_is_given_up_on(gpu):
    gpu(fault="hang")
    assert read_driver(timeout=1).nvml == "hung"


@pytest.mark.parametrize(
    ("fault", "id"),
    [
        ("mismatch", "driver-library-mismatch"),
        ("not-loaded", "driver-not-loaded"),
        ("no-permission", "gpu-permission-denied"),
    ],
)
def test_a_sick_driver_is_one_finding(gpu, env, fault, id):
    gpu(fault=fault)
    assert list(problems(report("check", "--python", env.folder, "--require-gpu", status=1))) == [id]


def test_the_host_is_read_from_its_files(tmp_path):
    files = {
        "sys/bus/pci/devices/0000:01:00.0/class": "0x030200\n",
        "sys/bus/pci/devices/0000:01:00.0/vendor": "0x10de\n",
        "sys/bus/pci/devices/0000:01:00.1/class": "0x040300\n",
        "sys/bus/pci/devices/0000:01:00.1/vendor": "0x10de\n",
        "sys/firmware/efi/efivars/SecureBoot-8be4": "\x06\0\0\0\x01",
        "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  560.35.03  "
        "Release Build\n",
        "proc/sys/kernel/osrelease": "6.6-microsoft-standard-WSL2\n",
        "lib/modules/6.6-microsoft-standard-WSL2/modules.dep": "updates/dkms/nvidia.ko.zst:\n",
        "var/colab/hostname": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "sys/bus/pci/devices/0000:01:00.0/driver").symlink_to("../drivers/nouveau")
    host = read_host(python(), str(tmp_path))
    assert host.cards == [PciDevice("0000:01:00.0", "nvidia", "nouveau")]
    assert (host.kernel_module, host.secure_boot, host.wsl, host.module_installed, host.hosted) == (
        "560.35.03",
        True,
        True,
        True,
        "colab",
    )
