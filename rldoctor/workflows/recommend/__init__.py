"""`recommend`: a set of releases for a machine. `recommendation.py` is the way in."""
