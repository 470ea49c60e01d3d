"""Reading, writing and wording text, and keeping secrets out of it."""
