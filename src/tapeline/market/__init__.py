"""Instruments and their history, read through the store."""
