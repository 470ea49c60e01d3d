"""The NVIDIA driver: its kernel module and its libraries."""

from collections.abc import Iterator

from rldoctor.matrices.lookup import error_code
from rldoctor.model.findings import Finding, Fix, Severity, advice
from rldoctor.model.snapshot import PciDevice
from rldoctor.registry.rules import Case, Layer, Role, rule

# Error codes of nvmlInit.
NVML_NO_PERMISSION = 4
NVML_NOT_LOADED = 9
NVML_MISMATCH = 18

# Error codes of cuInit.
CUDA_STUB = 34
CUDA_NO_DEVICE = 100
CUDA_BAD_DEVICE = 101
CUDA_NOT_READY = 802
CUDA_MISMATCH = 803
CUDA_NO_COMPAT = 804


def lost_gpu(severity: Severity, title: str, cause: str, fix: Fix | None) -> Finding:
    return Finding(severity, title, cause, fix, costs_gpu=True)


def nvidia_cards(case: Case) -> list[PciDevice]:
    return [card for card in case.host.cards if card.vendor == "nvidia" and card.driver != "vfio-pci"]


def _module_is_down(case: Case) -> bool:
    """Tell whether the kernel module is not running, on a machine of its own.

    A container or a job sees the host's cards, but can't load a driver for them.
    """
    outside = not case.host.container and "SLURM_JOB_ID" not in case.snapshot.variables
    unseen = case.driver.nvml == "absent" and bool(nvidia_cards(case)) and not case.driver.gpus and outside
    return not case.host.kernel_module and (case.driver.nvml == NVML_NOT_LOADED or unseen)


def _on_nouveau(case: Case) -> bool:
    return any(card.driver in ("nouveau", "nova") for card in nvidia_cards(case))


@rule("driver-hung", Layer.DRIVER, Role.CAUSE)
def driver_hung(case: Case) -> Iterator[Finding]:
    """The driver does not answer. Every program that touches the GPU will block, often beyond the reach of kill.

    Frameworks are not imported while this lasts.
    """
    if "hung" in (case.driver.nvml, case.driver.cuda):
        call = "NVML" if case.driver.nvml == "hung" else "cuInit"
        yield lost_gpu(
            "error",
            "The NVIDIA driver does not respond",
            f"{call} gave no answer within the time limit, so the driver is hung.",
            advice("look for Xid errors in the kernel log, then reboot", "sudo dmesg | grep -i -E 'xid|nvrm'"),
        )


@rule("nouveau-in-use", Layer.DRIVER, Role.CAUSE)
def nouveau_in_use(case: Case) -> Iterator[Finding]:
    """The card is driven by nouveau, which has no CUDA and keeps NVIDIA's module from loading."""
    if _on_nouveau(case) and not case.driver.gpus:
        yield lost_gpu(
            case.gpu_loss(breaks=case.driver.nvml == NVML_NOT_LOADED),
            "The nouveau driver holds the GPU",
            "nouveau cannot run CUDA, and NVIDIA's driver cannot take a card that nouveau has.",
            advice("install NVIDIA's driver from your distribution, which blacklists nouveau, and reboot"),
        )


@rule("secure-boot-blocks-driver", Layer.DRIVER, Role.CAUSE)
def secure_boot_blocks_driver(case: Case) -> Iterator[Finding]:
    """NVIDIA's module is built for this kernel but not loaded, and Secure Boot is on. It refuses unsigned modules."""
    if _module_is_down(case) and not _on_nouveau(case) and case.host.secure_boot and case.host.module_installed:
        yield lost_gpu(
            "error",
            "Secure Boot is likely keeping the NVIDIA driver out",
            "The module is installed for this kernel and is not loaded. Secure Boot loads only signed modules.",
            advice("if this says 'Key was rejected', enrol the module's key with mokutil", "sudo modprobe nvidia"),
        )


@rule("driver-not-loaded", Layer.DRIVER, Role.CAUSE)
def driver_not_loaded(case: Case) -> Iterator[Finding]:
    """The driver's libraries are installed, but its kernel module is not running. A kernel upgrade often does this."""
    explained = _on_nouveau(case) or (case.host.secure_boot and case.host.module_installed)
    if case.driver.nvml == NVML_NOT_LOADED and case.host.wsl:
        cause = "NVML gives error 9. Under WSL the driver is Windows's, so a Linux copy of NVML can't reach it."
        cure = "remove any NVIDIA driver that was installed inside WSL, so that the libraries in /usr/lib/wsl/lib load"
        yield lost_gpu("error", "WSL does not reach the NVIDIA driver", cause, advice(cure))
    elif case.driver.nvml == NVML_NOT_LOADED and not explained and not case.host.kernel_module:
        cause = "NVML is installed and finds no kernel module (error 9)."
        if nvidia_cards(case) and not case.host.module_installed:
            cause += " No module is built for the running kernel."
        yield lost_gpu(
            "error",
            "The NVIDIA driver is not loaded",
            cause,
            advice(
                "load the module, rebuilding it for this kernel if need be, or reboot",
                "sudo dkms autoinstall",
                "sudo modprobe nvidia",
            ),
        )


@rule("driver-missing", Layer.DRIVER, Role.CAUSE)
def driver_missing(case: Case) -> Iterator[Finding]:
    """There is an NVIDIA card, and no driver for it or only part of one. The CUDA toolkit is not a driver."""
    bare = case.driver.nvml == "absent" and _module_is_down(case) and not _on_nouveau(case)
    if bare and not (case.host.secure_boot and case.host.module_installed):
        yield lost_gpu(
            case.gpu_loss(),
            "An NVIDIA GPU has no driver",
            f"There is an NVIDIA card at PCI address {nvidia_cards(case)[0].address}, and no driver is installed.",
            advice("install NVIDIA's driver from your distribution, and reboot"),
        )
    elif case.driver.cuda == "absent" and (case.driver.gpus or (case.host.kernel_module and not case.host.container)):
        inside = "start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility"
        yield lost_gpu(
            "error",
            "The driver's CUDA library is missing",
            "The NVIDIA driver is running, but libcuda.so.1 (nvcuda.dll on Windows) cannot be loaded.",
            advice(inside if case.host.container else "install the driver's compute package, or reinstall the driver"),
        )


@rule("driver-library-mismatch", Layer.DRIVER, Role.CAUSE)
def driver_library_mismatch(case: Case) -> Iterator[Finding]:
    """The driver's libraries and its loaded kernel module are different releases.

    Usually the packages were upgraded and the old module is still running. Otherwise a forward-compatibility libcuda is
    on the library path of a machine that can't use it.
    """
    driver = case.driver
    if driver.nvml == NVML_MISMATCH:
        loaded = f" ({case.host.kernel_module})" if case.host.kernel_module else ""
        yield lost_gpu(
            "error",
            "The NVIDIA driver's libraries do not match its kernel module",
            f"NVML reports a version mismatch (error 18): the driver was upgraded, and the old module{loaded} "
            "still runs.",
            advice("reboot, or stop all GPU programs and reload the nvidia modules", "sudo reboot"),
        )
    elif driver.cuda in (CUDA_MISMATCH, CUDA_NO_COMPAT):
        yield lost_gpu(
            "error",
            "libcuda does not match the running driver",
            f"{driver.library or 'libcuda'} fails with error {driver.cuda} under driver {driver.version}: a mismatch.",
            advice("take that copy's folder off LD_LIBRARY_PATH or remove cuda-compat; if it is the system's, reboot"),
        )


@rule("driver-stub", Layer.DRIVER, Role.CAUSE)
def driver_stub(case: Case) -> Iterator[Finding]:
    """The toolkit's stub libcuda, which is only for linking, is loaded in place of the driver's."""
    if case.driver.cuda == CUDA_STUB:
        yield lost_gpu(
            case.gpu_loss(breaks=True) if case.driver.gpus or case.require_gpu else "info",
            "A stub stands in for the CUDA driver",
            f"{case.driver.library or 'libcuda.so.1'} is a stub library (error 34), which can run nothing.",
            advice("take the stubs folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d"),
        )


@rule("fabric-manager-stopped", Layer.DRIVER, Role.CAUSE)
def fabric_manager_stopped(case: Case) -> Iterator[Finding]:
    """On a machine with NVSwitch, CUDA starts only while a Fabric Manager of the driver's exact version runs."""
    if case.driver.cuda == CUDA_NOT_READY:
        yield lost_gpu(
            "error",
            "CUDA is waiting for Fabric Manager",
            "cuInit fails with error 802, system not yet initialised. Fabric Manager must be version "
            f"{case.driver.version}.",
            advice("install that version and start it", "sudo systemctl enable --now nvidia-fabricmanager"),
        )


@rule("cuda-init-failed", Layer.DRIVER, Role.CAUSE)
def cuda_init_failed(case: Case) -> Iterator[Finding]:
    """The driver refuses to start, with a code that no other rule accounts for."""
    nvml = case.driver.nvml
    cuda = case.driver.cuda
    explained_nvml = {0, NVML_NO_PERMISSION, NVML_NOT_LOADED, NVML_MISMATCH}
    explained_cuda = {0, CUDA_STUB, CUDA_NOT_READY, CUDA_MISMATCH, CUDA_NO_COMPAT}
    has_mig = any(gpu.mig for gpu in case.driver.gpus)
    if "CUDA_VISIBLE_DEVICES" in case.snapshot.variables or not case.driver.gpus or has_mig:
        explained_cuda |= {CUDA_NO_DEVICE, CUDA_BAD_DEVICE}
    if nvml == 0 and isinstance(cuda, int) and cuda not in explained_cuda and not case.host.denied_devices:
        yield _init_failure("cuInit", "cuda", cuda)
    elif isinstance(nvml, int) and nvml not in explained_nvml and cuda != 0:
        yield _init_failure("nvmlInit", "nvml", nvml)


def _init_failure(call: str, library: str, code: int) -> Finding:
    row = error_code(library, str(code))
    if row:
        cause = f"{call} fails with error {code} ({row.name[0]}). {row.meaning}"
        fix = advice(row.advice)
    else:
        cause = f"{call} fails with error {code}."
        fix = advice("reboot")
    return lost_gpu("error", "The NVIDIA driver does not start", cause, fix)
