"""Stage two: pure functions from a Snapshot to Findings. Every module here is found and imported by `registry`."""
