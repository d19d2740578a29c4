"""A module for each upstream."""
