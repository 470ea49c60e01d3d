"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "gpu-throttled": "The card slowed itself for heat or power during more than a tenth of the run.",
    "gpu-shared": "Another job is on the card, or a desktop program takes over a tenth of it.",
    "watch-unused": "The command never appeared on a GPU.",
    "watch-held-idle": "The command held memory on the GPU, and gave it no work.",
    "watch-cpu-starved": "The GPU was under 40% busy with the command, while one of its processes filled a core.",
    "watch-underused": "The GPU was under 40% busy with the command, and no core was full.",
    "watch-busy": "The GPU was at least 40% busy with the command.",
    "watch-no-profile": "`watch --pid` could not look into the process, so it can't say where the time goes.",
    "slow-threads": "torch runs more threads than the job has cores, by its affinity, its quota or other jobs' load.",
    "slow-simulator": "Over half of the run's time is spent in the environment's steps.",
    "slow-rendering": "Over a quarter of the run's time is spent drawing frames, or waiting for a window.",
    "slow-software-rendering": "Frames are drawn on the CPU by llvmpipe, although the machine has a GPU.",
    "slow-compiling": "JAX, TensorFlow or torch.compile was still compiling at the end of the run, again and again.",
    "slow-model-on-cpu": "A sizeable network takes over half of the run's time on the CPU, beside a GPU.",
    "slow-small-network": "The network on the GPU has under 100,000 weights, so the CPU may be as fast.",
    "slow-gpu-wait": "Over a quarter of the run's time is spent on lines that copy a value off the GPU.",
    "slow-own-code": "Over half of the run's time goes neither to the simulator nor to the network.",
    "memory-runs-out": "Memory grows evenly, and will run out before --goal-steps or, with no goal, within an hour.",
    "watch-unknown": "NVML could not say whether the load was the command's.",
}
