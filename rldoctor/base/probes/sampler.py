"""Read every card through NVML until stopped. The arguments are pynvml's folder and the seconds between samples."""

import sys
import time

MYPY = False
if MYPY:
    from typing import Any

_NOT_FOUND, _SM_CLOCK, _CORE_TEMPERATURE, _NO_INSTANCE = 6, 1, 0, 0xFFFFFFFF


def report(**facts: object) -> None:
    sys.stdout.write("@rldoctor-probe " + ascii(facts) + "\n")
    sys.stdout.flush()


def read(nvml: "Any", card: "Any", since: int) -> "dict[str, Any]":
    """Any call may be unsupported on a given card, and then reads None."""

    def ask(name: str, *arguments: object) -> "Any":
        try:
            return getattr(nvml, "nvmlDeviceGet" + name)(card, *arguments)
        except Exception as error:  # pynvml raises others too: on old drivers, and on WSL2's undecodable names
            no_new_sample = name == "ProcessUtilization" and getattr(error, "value", None) == _NOT_FOUND
            return [] if no_new_sample else None

    def text(value: "Any") -> "Any":
        return value.decode() if isinstance(value, bytes) else value

    def listed(kind: str) -> "Any":
        processes = ask(kind + "RunningProcesses")
        if processes is None:
            processes = ask(kind + "RunningProcesses_v2")  # drivers before 510
        return None if processes is None else [describe_process(process) for process in processes]

    rates, power = ask("UtilizationRates"), ask("PowerUsage")
    # From driver 510, the first version counts the driver's own reserve as used: 614 MiB on an idle H200.
    memory = ask("MemoryInfo", nvml.nvmlMemory_v2) or ask("MemoryInfo")
    shares = ask("ProcessUtilization", since)
    return {
        "uuid": text(ask("UUID")),
        "name": text(ask("Name")),
        "utilisation": getattr(rates, "gpu", None),
        "memory": getattr(memory, "used", None),
        "watts": None if power is None else power / 1000,
        "clock": ask("ClockInfo", _SM_CLOCK),
        "celsius": ask("Temperature", _CORE_TEMPERATURE),
        "throttle": ask("CurrentClocksThrottleReasons"),
        "compute": listed("Compute"),
        "graphics": listed("Graphics"),
        "shares": None if shares is None else {s.pid: s.smUtil for s in shares if s.pid and s.smUtil <= 100},
    }


def describe_process(process: "Any") -> "dict[str, Any]":
    instance = getattr(process, "gpuInstanceId", _NO_INSTANCE)
    return {
        "pid": process.pid,
        "memory": process.usedGpuMemory,
        "mig_instance": None if instance == _NO_INSTANCE else instance,
    }


def main() -> None:
    sys.path.append(sys.argv[1])
    import pynvml

    try:
        pynvml.nvmlInit()
        cards = []
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                cards.append(pynvml.nvmlDeviceGetHandleByIndex(index))
            except pynvml.NVMLError:
                continue  # another job's
        while cards:
            now = time.time()
            report(time=now, cards=[read(pynvml, card, int((now - 1) * 1e6)) for card in cards])
            time.sleep(float(sys.argv[2]))
    except pynvml.NVMLError as error:
        report(error=str(error))


if __name__ == "__main__":
    main()
