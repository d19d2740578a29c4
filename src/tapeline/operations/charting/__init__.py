"""Joins markets, indicators, scripts, runs and paper books to the charts that draw them."""
