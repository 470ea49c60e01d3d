"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "no-recommendation": "No releases work together on that machine.",
}
