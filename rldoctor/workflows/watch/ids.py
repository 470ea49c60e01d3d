"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "gpu-throttled": "The card slowed itself for heat or power during more than a tenth of the run.",
    "gpu-shared": "Another job is on the card, or a desktop program takes over a tenth of it.",
    "watch-unused": "The command never appeared on a GPU.",
    "watch-held-idle": "The command held memory on the GPU, and gave it no work.",
    "watch-cpu-starved": "The GPU was under 40% busy with the command, while one of its processes filled a core.",
    "watch-underused": "The GPU was under 40% busy with the command, and no core was full.",
    "watch-busy": "The GPU was at least 40% busy with the command.",
    "watch-unknown": "NVML could not say whether the load was the command's.",
}
