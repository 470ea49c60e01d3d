"""Whether this process is given the GPUs that the machine has."""

from collections.abc import Iterator

from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.rules.driver import (
    CUDA_BAD_DEVICE,
    CUDA_NO_DEVICE,
    NVML_NO_PERMISSION,
    NVML_NOT_LOADED,
    lost_gpu,
    nvidia_cards,
)
from rldoctor.model.findings import Finding, advice
from rldoctor.registry.rules import Case, Layer, Role, rule

_ACCELERATORS = {"rocm": "AMD's ROCm", "xpu": "Intel's XPU", "metal": "Apple's Metal"}
_VENDORS = {"amd": "AMD", "intel": "Intel", "apple": "Apple"}


@rule("gpu-permission-denied", Layer.DRIVER, Role.CAUSE)
def gpu_permission_denied(case: Case) -> Iterator[Finding]:
    """This user may not open the GPU's device files."""
    on_amd = any(build.accelerator == "rocm" for build in case.snapshot.builds)
    denied = [path for path in case.host.denied_devices if on_amd or "nvidia" in path]
    if denied or case.driver.nvml == NVML_NO_PERMISSION:
        yield lost_gpu(
            "error",
            "No permission to use the GPU",
            f"The driver denies this user access to {listed(denied) or '/dev/nvidia*'}.",
            advice(
                "join the group that owns the device (often video or render), then log in again",
                "ls -l /dev/nvidia* /dev/kfd",
            ),
        )


@rule("gpu-hidden", Layer.DRIVER, Role.CAUSE)
def gpu_hidden(case: Case) -> Iterator[Finding]:
    """A variable hides every GPU.

    CUDA reads CUDA_VISIBLE_DEVICES up to its first entry that names no card, and counts cards from 0. An empty value or
    -1 hides them on purpose, so that is only a warning.
    """
    variables = case.snapshot.variables
    count = len(case.driver.gpus)
    setting = variables.get("CUDA_VISIBLE_DEVICES")
    if count and setting is not None and case.driver.cuda in (CUDA_NO_DEVICE, CUDA_BAD_DEVICE):
        yield lost_gpu(
            case.gpu_loss(breaks=setting.strip() not in ("", "-1")),
            "CUDA_VISIBLE_DEVICES hides every GPU",
            f"CUDA_VISIBLE_DEVICES={setting!r} selects none of this machine's {counted(count, 'GPU')}, "
            "numbered from 0.",
            advice("unset it, or name a card that exists", "unset CUDA_VISIBLE_DEVICES"),
        )
    for build in case.cuda_builds:
        for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
            if build.framework == "jax" and variables.get(name, "").startswith("cpu"):
                cause = f"{name}={variables[name]} keeps jax off the GPU."
                fix = advice("unset it", f"unset {name}")
                title = "jax is told to use the CPU"
                yield Finding(case.gpu_loss(build), title, cause, fix, packages=("jax",), costs_gpu=True)


@rule("mig-without-instance", Layer.DRIVER, Role.CAUSE)
def mig_without_instance(case: Case) -> Iterator[Finding]:
    """A card in MIG mode runs nothing until it is divided into instances."""
    empty = [gpu.name for gpu in case.driver.gpus if gpu.mig and not gpu.mig_instances]
    if empty and not case.driver.visible:
        yield lost_gpu(
            "error",
            "The GPU is in MIG mode and has no instance",
            f"{listed(empty)} has MIG enabled, and no compute instance that this process may use.",
            advice("have the administrator create an instance or turn MIG off", "nvidia-smi mig -lgip"),
        )


def _withheld(case: Case) -> tuple[str, str, bool] | None:
    """Return why a machine's GPU was not passed to us, the cure, and whether there is proof that it has one."""
    if case.driver.gpus or case.driver.nvml not in ("absent", 0, NVML_NOT_LOADED):
        return None
    known = bool(nvidia_cards(case) or case.host.kernel_module)
    if case.host.hosted:
        menu = "Runtime > Change runtime type" if case.host.hosted == "colab" else "Settings > Accelerator"
        return f"This {case.host.hosted.title()} runtime has no GPU selected.", f"choose a GPU under {menu}", True
    if "SLURM_JOB_ID" in case.snapshot.variables:
        return "This Slurm job was given no GPU.", "ask for one with --gres=gpu:1", known
    if case.host.container and (known or "NVIDIA_VISIBLE_DEVICES" in case.snapshot.variables):
        cure = "start it with --gpus all (--nv for Apptainer); the host needs the NVIDIA Container Toolkit"
        return "This container was started without a GPU.", cure, known
    if case.host.wsl:
        cure = "install NVIDIA's driver on Windows, never inside WSL, and run `wsl --update`"
        return "WSL has no NVIDIA driver from Windows in /usr/lib/wsl/lib.", cure, False
    if case.host.kernel_module and case.driver.nvml == NVML_NOT_LOADED:
        return "The driver runs, but its /dev/nvidia* files are out of reach.", "run nvidia-smi once as root", True
    return None


@rule("gpu-not-passed-in", Layer.DRIVER, Role.CAUSE)
def gpu_not_passed_in(case: Case) -> Iterator[Finding]:
    """A container, a Slurm job, WSL or a hosted notebook was started without a GPU. No reinstall inside it can help."""
    withheld = _withheld(case)
    if withheld:
        cause, cure, known = withheld
        severity = case.gpu_loss() if known or case.require_gpu else "info"
        yield lost_gpu(severity, "No GPU was passed in", cause, advice(cure))


@rule("no-gpu", Layer.RUN, Role.SYMPTOM)
def no_gpu(case: Case) -> Iterator[Finding]:
    """A GPU was required, and CUDA offers none. Without --require-gpu a machine that has no GPU is healthy."""
    gpu_was_used = any(probe.gpu for probe in case.snapshot.probes)
    if case.require_gpu and not case.driver.visible and not gpu_was_used:
        seen = "NVML lists a card, but CUDA offers none" if case.driver.gpus else "No NVIDIA driver or card was found"
        yield lost_gpu("error", "There is no usable GPU", f"{seen}, and a GPU is required.", None)


@rule("gpu-not-nvidia", Layer.RUN)
def gpu_not_nvidia(case: Case) -> Iterator[Finding]:
    """An AMD, Intel or Apple GPU, or a build for one. Its driver, kernels and libraries are beyond what is checked."""
    others = [build for build in case.snapshot.builds if build.accelerator in _ACCELERATORS]
    for build in others:
        if case.gpus and not any(card.vendor != "nvidia" for card in case.host.cards):
            yield Finding(
                case.gpu_loss(build),
                f"{build.framework} is built for another make of GPU",
                f"{build} is built for {_ACCELERATORS[build.accelerator]}, and this machine has {case.gpus[0].name}.",
                advice(f"install a CUDA build: `rldoctor recommend {build.framework}` names one"),
                packages=(build.distribution,),
            )
        else:
            cause = (
                f"{build} is built for {_ACCELERATORS[build.accelerator]}, whose driver and kernels are not checked."
            )
            yield Finding("unknown", f"{build.framework}'s GPU support was not examined", cause)
    vendors = [_VENDORS[card.vendor] for card in case.host.cards if card.vendor in _VENDORS]
    if vendors and case.snapshot.builds and not others and not case.gpus and not nvidia_cards(case):
        cause = (
            f"This machine's GPU is {listed(vendors)}'s. The installed builds can't use it, and will run on the CPU."
        )
        yield Finding("info", "The GPU is not NVIDIA's", cause)
