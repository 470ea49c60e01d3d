"""What every other part may use: errors, text, processes, and the scripts that run in child processes."""
