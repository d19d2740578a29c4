"""A self-hosted market server for AI agents."""

__version__ = "0.1.0"
