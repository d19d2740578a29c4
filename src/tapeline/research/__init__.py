"""Saved scripts, their loader, watchlists, scans and runs."""
