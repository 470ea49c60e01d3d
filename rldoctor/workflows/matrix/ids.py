"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "cell-failed": "Cells of a matrix that fail, or that the tables say will.",
    "cell-skipped": "Cells of a matrix that could not be run here. They have not passed.",
    "cell-unknown": "Cells of a matrix that the tables can't judge.",
}
