"""Ask NVML and libcuda about the GPUs. The argument is the folder that holds pynvml."""

import ctypes
import os
import sys

MYPY = False
if MYPY:
    from typing import Any, Callable

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


def report(**facts: object) -> None:
    sys.stdout.write("\n@rldoctor-probe " + ascii(facts) + "\n")
    sys.stdout.flush()


def text(value: "Any") -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def ask_nvml() -> None:
    try:
        if sys.platform != "win32":
            ctypes.CDLL("libnvidia-ml.so.1")  # spares machines without it the import below
    except OSError:
        return report(nvml="absent")
    import pynvml

    def optional(function: "Callable[..., Any]", *arguments: object) -> "Any":
        try:
            return function(*arguments)
        except Exception:  # pynvml raises others too: on old drivers, and on WSL2's undecodable names
            return None

    try:
        pynvml.nvmlInit()
        version, gpus = text(pynvml.nvmlSystemGetDriverVersion()), []
        for index in range(pynvml.nvmlDeviceGetCount()):
            card = optional(pynvml.nvmlDeviceGetHandleByIndex, index)
            if card is None:  # another job's, or fallen off the bus
                continue
            capability = optional(pynvml.nvmlDeviceGetCudaComputeCapability, card)
            mig = bool((optional(pynvml.nvmlDeviceGetMigMode, card) or [0])[0])
            slots = range(optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0 if mig else 0)
            instances = [optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, slot) for slot in slots]
            gpus.append(
                {
                    "name": text(optional(pynvml.nvmlDeviceGetName, card) or "NVIDIA GPU"),
                    "uuid": text(optional(pynvml.nvmlDeviceGetUUID, card) or "") or None,
                    "sm": capability[0] * 10 + capability[1] if capability else None,
                    "memory": getattr(optional(pynvml.nvmlDeviceGetMemoryInfo, card), "total", None),
                    "mig": mig,
                    "mig_instances": sum(instance is not None for instance in instances),
                }
            )
    except pynvml.NVMLError as error:
        return report(nvml="absent" if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND else error.value)
    return report(nvml=0, version=version, gpus=gpus)


def ask_cuda() -> None:
    try:
        cuda = ctypes.CDLL("nvcuda.dll", winmode=0) if sys.platform == "win32" else ctypes.CDLL("libcuda.so.1")
    except OSError:
        return report(cuda="absent")
    if os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", errors="replace") as maps:
            report(library=next((row.split(None, 5)[5].strip() for row in maps if "/libcuda.so" in row), None))
    number, status, cards = ctypes.c_int(), cuda.cuInit(0), []
    if not cuda.cuDriverGetVersion(ctypes.byref(number)) and number.value:
        report(cuda_version="{}.{}".format(number.value // 1000, number.value % 1000 // 10))
    if not status and not cuda.cuDeviceGetCount(ctypes.byref(number)):
        cards = [describe(cuda, ordinal) for ordinal in range(number.value)]
    return report(cuda=status, cuda_gpus=cards)


def describe(cuda: ctypes.CDLL, ordinal: int) -> "dict[str, object]":
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name, raw = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    cuda.cuDeviceGet(ctypes.byref(device), ordinal)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    cuda.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    uuid = None
    if hasattr(cuda, "cuDeviceGetUuid") and not cuda.cuDeviceGetUuid(raw, device):  # from CUDA 9.2
        uuid = "GPU-" + "-".join(raw.raw[a:b].hex() for a, b in ((0, 4), (4, 6), (6, 8), (8, 10), (10, 16)))
    return {"name": text(name.value), "sm": major.value * 10 + minor.value or None, "uuid": uuid}


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    try:
        ask_nvml()
    except Exception:
        report(nvml="crashed")
    ask_cuda()
    os._exit(0)  # unloading a driver can take a second
