"""The way out to upstreams: the relay, the offline switch, rate limits and failures."""
