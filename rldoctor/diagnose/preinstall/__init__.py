"""Judging a set-up before it is installed, from files and for described machines. `vetting.py` is the way in."""
