"""More than one machine, or one machine over time: stored snapshots, their differences, and clusters."""
