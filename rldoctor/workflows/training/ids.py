"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "gpu-unavailable": "A GPU was asked for, and the framework found none.",
    "gpu-unconfirmed": "The framework used the GPU, and NVML could not show the load to be ours.",
    "gpu-idle": "The framework says that it used the GPU, and NVML saw nothing of it.",
    "gpu-speed-up": "How much faster the GPU is than the CPU, for this environment.",
    "cpu-is-faster": "For this environment the CPU trains faster than the GPU.",
    "learning-failed": "The agent did not solve the small task.",
    "synthetic-proof": "The target is too old for the trainer, so updates were timed on synthetic batches.",
    "bottleneck": "The part of the training loop that takes most of the time.",
    "time-to-goal": "How long --goal-steps would take at the measured speed.",
    "run-failed": "The trainer raised, crashed or ended before its work was done. The finding carries its output.",
    "run-hung": "The trainer was silent for longer than --timeout, and was stopped.",
    "environment-failed": "The environment raised, or its worker failed three times in a row.",
    "loss-not-finite": "A reward or the loss was NaN or infinite. Weights that have diverged are never saved.",
    "out-of-memory": "The replay would not fit, or the framework ran out of memory.",
    "checkpoint-failed": "A checkpoint could not be written. The last good one is kept.",
    "trainer-notice": "Something that the trainer worked around, such as a replaced worker or a damaged checkpoint.",
    "gin-binding-unsupported": "Bindings in a gin file that the trainer has no equivalent of.",
    "run-exceeds-session": "The run will outlast a Colab or Kaggle session.",
    "output-not-kept": "The output folder is wiped when the Colab or Kaggle session ends.",
}
