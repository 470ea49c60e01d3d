"""Reading a project: its declared needs, its manager, its imports and its date."""
