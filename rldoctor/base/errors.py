"""Errors that are the caller's to put right."""


class UsageError(Exception):
    """Wrong usage or unreadable input. Its message is one line that names the cause; the exit status is 2."""
