"""The observer: it runs inside every Python process of the user's command, and writes down what that process does.

It runs on Python 3.5 and up. As it starts it imports only what Python has built in or has loaded already, because an
early import of `random` or `json` would hide a file of that name in the user's project, and so change the run.
"""
