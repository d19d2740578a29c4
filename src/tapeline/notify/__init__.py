"""The one durable log of notifications, and the channels that read it."""
