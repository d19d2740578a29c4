"""Upstreams that are not trading venues: a module for each, declaring what it publishes."""
