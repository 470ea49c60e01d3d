"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "no-cure-found": "`fix --run` found no change that makes the command work. The finding lists what was ruled out.",
    "command-flaky": "The command failed in one run and passed in another with the same packages.",
}
