"""Readers of compiled files, and models of the loaders that link them. Nothing here runs a binary."""
