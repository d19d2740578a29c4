"""Runs: a script over a window of history, as a durable job with stored results."""
