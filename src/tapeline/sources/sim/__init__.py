"""Simulated markets: a pure function of ticker and time, with no network."""
