"""Reading a failure from a log, and recognising it by the signatures in matrices/signatures."""
