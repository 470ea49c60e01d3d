"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "log-not-recognised": "No known error appears in the log.",
    "gpu-not-seen": "A pasted report says that a framework has no GPU, and does not show enough to say why. It is a "
    "warning where the report shows a card. Otherwise the machine may simply have none.",
    "listed-but-not-imported": "A pasted report lists torch among the packages, and gives its version as N/A. The "
    "script that wrote the report could not import it.",
    "report-incomplete": "A pasted report shows versions, and not the files themselves. This finding names what could "
    "not be judged.",
}
