"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "cure-is-yours": "`fix --run` proved a cure that only you can make: a variable of your shell's, a virtual display, "
    "another Python, or a patch to your code.",
    "no-cure-found": "`fix --run` found no change that makes the command work. The finding lists what was ruled out.",
    "command-flaky": "The command failed in one run and passed in another with the same packages.",
}
