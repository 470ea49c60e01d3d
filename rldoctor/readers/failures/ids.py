"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "traceback-read": (
        "No known error appears in the log, so its last traceback was read for what it shows: which package called "
        "which, and what was missing."
    ),
}
