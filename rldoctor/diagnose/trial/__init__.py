"""Running the user's command so that it can do no harm, and judging whether it works. `running.py` is the way in."""
