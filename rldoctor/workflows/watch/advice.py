"""What NVML's figures say about the card itself."""

from collections.abc import Iterator

from rldoctor.model.findings import Finding, advice
from rldoctor.workflows.watch.figures import Figures


def card_advice(figures: Figures | None) -> Iterator[Finding]:
    if figures and set(figures["throttled"]) - {"power cap"}:  # a busy card meets its power cap by design
        cause = f"NVML reports {', '.join(figures['throttled'])} at up to {figures['celsius']} C."
        yield Finding(
            "warning",
            "The GPU is throttled",
            cause,
            advice("check its cooling and its power supply"),
            id="gpu-throttled",
        )
    if figures and figures["other_processes"]:
        cause = (
            f"NVML also lists process {', '.join(map(str, figures['other_processes'][:8]))} on the {figures['name']}."
        )
        yield Finding("info", "The GPU may be shared", cause, id="gpu-shared")
