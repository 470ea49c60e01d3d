"""Sampling NVML while a process runs, and telling whose load it shows."""
