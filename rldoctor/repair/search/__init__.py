"""`fix --run`: finding the smallest change that makes a command work, by trials. `planner.py` is the way in."""
