"""Readers of the files that say what to install. `reading.read_spec` is the way in."""
