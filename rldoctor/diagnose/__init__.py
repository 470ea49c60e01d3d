"""From facts to findings: collecting, running a trial, forecasting a file, and the rules that judge all three."""
