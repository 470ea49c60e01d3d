"""`matrix`: judging, and really building, each cell of a matrix of releases."""
