"""One folder for each command that is more than a diagnosis or a repair."""
