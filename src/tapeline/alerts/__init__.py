"""Alerts: what they wait for, and the one process at a time that watches for it."""
