"""Running the reference trainer in the target interpreter: bench, train and play."""
