"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "node-dead": "A node of the Ray cluster is dead, or did not answer.",
}
