"""The states that `watch` reports, and the finding for each."""

from typing import Literal

from rldoctor.base.text.wording import sentence
from rldoctor.model.findings import Finding, advice
from rldoctor.workflows.watch.attribution import Usage

State = Literal["unused", "held-idle", "cpu-starved", "underused", "busy", "unknown"]
BUSY_PERCENT = 40
SATURATED_CORE = 0.8
_HOW_TO_ASK = {
    "mlagents": "pass --torch-device=cuda; with vector observations the CPU is often as fast",
    "dopamine": "see that jax has its CUDA plugin: `rldoctor check`",
}


def classify(usage: Usage, busiest_core: float) -> State:
    if usage.state == "absent":
        return "unused"
    if usage.state == "held":
        return "held-idle"
    if usage.state == "unknown":
        return "unknown"
    if (usage.utilisation or 0) >= BUSY_PERCENT:
        return "busy"
    if busiest_core >= SATURATED_CORE:
        return "cpu-starved"
    return "underused"


def _how_to_ask_for_the_gpu(command: str) -> str:
    for name, cure in _HOW_TO_ASK.items():
        if name in command:
            return cure
    return "put the model on the GPU (device='cuda'), and run `rldoctor check`"


def state_finding(state: State, usage: Usage, command: str) -> Finding:
    reason = f"{sentence(usage.reason)}."
    load = f"The GPU was {usage.utilisation or 0:.0f}% busy with it"
    no_card = None if usage.figures else advice("if this machine has an NVIDIA card, run `rldoctor check`")
    ask_for_it = advice(_how_to_ask_for_the_gpu(command))
    match state:
        case "unused":
            severity: Literal["info", "warning"] = "info" if no_card else "warning"
            return Finding(severity, "The GPU was not used", reason, no_card or ask_for_it, id="watch-unused")
        case "held-idle":
            return Finding("warning", "The GPU was held, and idle", reason, ask_for_it, id="watch-held-idle")
        case "cpu-starved":
            fix = advice("step more environments in parallel; if the network is small, try the CPU alone")
            cause = f"{load}, while one process filled a core."
            return Finding("warning", "The GPU waits for the CPU", cause, fix, id="watch-cpu-starved")
        case "underused":
            fix = advice("look for waits on a simulator, a disk or the network")
            cause = f"{load}, and no core was full."
            return Finding("info", "The GPU is lightly used", cause, fix, id="watch-underused")
        case "busy":
            return Finding("info", "The GPU was busy", f"{load}.", id="watch-busy")
        case "unknown":
            return Finding("unknown", "NVML cannot say whether the GPU was used", reason, no_card, id="watch-unknown")
