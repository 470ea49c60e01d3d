"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "faster": "`fix --run --faster` found variables with which the command takes clearly more steps a second.",
    "faster-not-found": "`fix --run --faster` found no variable whose gain stands clear of the noise.",
    "cure-is-yours": "`fix --run` proved a cure that only you can make: a variable of your shell's, a virtual display, "
    "another Python, or a patch to your code.",
    "no-cure-found": "`fix --run` found no change that makes the command work. The finding lists what was ruled out.",
    "command-flaky": "The command failed in one run and passed in another with the same packages.",
}
