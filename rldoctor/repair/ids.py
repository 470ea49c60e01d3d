"""The findings that this part gives without a rule, and what each means."""

MEANINGS = {
    "repair-differs": "A repair takes the remedy whose command `check` printed. This one could not, because that "
    "remedy does not resolve or did not hold, so it takes the next.",
    "repair-failed": "A repair could not be made, or did not hold, and was rolled back.",
    "repair-not-planned": "No change was found that cures the finding and suits every installed package.",
    "pin-reverts-repair": "A line of the project's own files would bring a repaired fault back.",
    "repair-not-saved": "The project's files do not ask for what a repair chose. `fix --apply --save` writes it there.",
    "save-failed": "A repair could not be written into the project's files, which were left as they were.",
    "edits-replaced": "A repair replaces a package whose files were edited by hand. `undo` brings the edits back.",
    "undo-failed": "Nothing was undone, most often because files changed after the repair.",
    "system-packages-kept": "Undo leaves the system packages that a repair installed.",
}
