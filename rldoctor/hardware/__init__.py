"""Cards, drivers and binaries, and which build of a framework suits them."""
