"""The reports that people paste into issues, read as a description of their machine.

`excerpts` keeps the parts of a long text that may hold one, `reading` turns them into `facts`, and `described` makes a
snapshot of those.
"""
