"""A module for each upstream, found by the server."""
