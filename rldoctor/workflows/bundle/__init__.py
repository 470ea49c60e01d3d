"""The acceptance of a GPU machine, and the one-file bundle that carries it to a node with no network."""
